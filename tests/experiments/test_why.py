import json
from itertools import islice
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_lab as cl
from benchmarks.corpus import read_rows
from benchmarks.why import build_case
from context_lab import local
from context_lab.experiments.ablation import AblationSearch, estimate_call_count
from context_lab.experiments.model_resolver import ExperimentModel
from context_lab.experiments.spend_limit import last_experiment
from context_lab.providers import build_trace
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_chat_call,
    make_chat_trace,
    make_user_message,
)
from tests.experiments.api_requests import REQUESTS, TOOLS, create_client
from tests.server import Reply

DECIDING_TEXT = "The door code is 4821."


def build_notes_window(*deciding_indexes, answer="The code is 4821."):
    texts = [
        DECIDING_TEXT if index in deciding_indexes else f"The note for day {index} is dull."
        for index in range(64)
    ]
    messages = [
        (make_user_message, make_assistant_message)[index % 2](text)
        for index, text in enumerate(texts)
    ]
    return build_trace(
        [
            make_chat_call(
                [*messages, make_user_message("What is the code?")], make_assistant_message(answer)
            )
        ]
    )[0]


def answer_from_request(request):
    return "The code is 4821." if DECIDING_TEXT in json.dumps(request) else "The code is unknown."


@given(
    st.integers(1, 3000).flatmap(
        lambda number: st.tuples(st.just(number), st.integers(0, number - 1))
    )
)
def test_one_cause_is_found_within_the_estimated_calls(planted):
    (count, cause), scored_sets = planted, []
    search = AblationSearch(
        range(count), lambda removed: scored_sets.append(removed) or -9.0 * (cause in removed), 1.0
    )
    search.find_causes(0.0)
    assert [group.items for group in search.groups if group.effect] == [(cause,)]
    assert sorted(item for group in search.groups for item in group.items) == list(range(count))
    assert len(scored_sets) + 2 <= estimate_call_count(count)


def test_two_causes_are_ranked_by_effect():
    search = AblationSearch(
        range(64), lambda removed: -9.0 * (50 in removed) - 4.0 * (3 in removed), 1.0
    )
    search.find_causes(0.0)
    assert {group.items: group.effect for group in search.groups if group.effect} == {
        (50,): 9.0,
        (3,): 4.0,
    }


@pytest.mark.parametrize("deciding_index", [0, 21, 40, 63])
def test_the_deciding_block_of_64_comes_first_in_16_calls(deciding_index, server):
    server.respond = answer_from_request
    result = cl.why(build_notes_window(deciding_index), client=server.openai())
    assert [cause.index for cause in result.causes] == [deciding_index]
    assert (result.stopped, result.heat[deciding_index], result.heat[-1]) == (None, 1.0, None)
    assert result.spent.calls == len(server.requests) <= 16
    assert "4821" not in repr(result)


def test_a_repeated_fact_is_traced_to_its_first_block(server):
    server.respond = answer_from_request
    assert cl.why(build_notes_window(10, 50), client=server.openai()).top.index == 10


@pytest.mark.parametrize("seed", range(3))
def test_random_wording_variation_adds_no_cause(seed, server):
    random = Random(seed)
    forms = ["The code is {}.", "Sure, the dull note says {}.", "It is {} for the day", "{}"]
    get_code = lambda request: "4821" if DECIDING_TEXT in json.dumps(request) else "missing"  # noqa: E731
    server.respond = lambda request: random.choice(forms).format(get_code(request))
    assert [
        cause.index for cause in cl.why(build_notes_window(17), client=server.openai()).causes
    ] == [17]


def test_an_answer_that_the_model_does_not_repeat_is_not_explained(server):
    server.script("The code is 1111.", "The code is 2222.")
    result = cl.why(build_notes_window(3), client=server.openai())
    assert (result.stopped, result.influences, len(server.requests)) == ("unstable", (), 2)


def test_an_answer_that_needs_no_block_has_no_cause(server):
    server.respond = lambda request: "The code is 4821."
    result = cl.why(build_notes_window(3), client=server.openai())
    assert (result.top, result.stopped) == (None, None)


@pytest.mark.parametrize("api", REQUESTS)
def test_a_result_is_distinguished_from_its_call_in_each_api(api, server):
    server.respond = lambda request: "Order A-1." if "A-1" in json.dumps(request) else "No idea."
    result = cl.why(cl.measure(REQUESTS[api], api), client=create_client(api, server))
    assert [(cause.block.kind, cause.block.text) for cause in result.causes] == [("result", "A-1")]


def test_a_part_of_a_call_is_explained(server):
    def refund(request):
        order = "A-12345" if "A-12345" in json.dumps(request) else "?"
        return Reply(calls=[("refund", {"order": order, "ticket": "T-555"})])

    server.respond, window = refund, make_chat_trace(SUPPORT_MESSAGES, tools=TOOLS)[3]
    assert cl.why(window, "A-12345", client=server.openai()).top.block.tool == "orders"
    with pytest.raises(cl.BadInput, match="does not say 'Z-9'"):
        cl.why(window, "Z-9", client=server.openai())


def test_a_provider_is_not_called_without_consent():
    with pytest.raises(cl.BadInput, match=r"why on gpt-4o: up to \d+ calls.*\$"):
        cl.why(build_notes_window(3))


def test_reaching_max_calls_reports_the_group_that_contains_the_cause(server):
    server.respond = answer_from_request
    result = cl.why(build_notes_window(63), client=server.openai(), max_calls=6)
    assert (result.stopped, result.top, len(server.requests)) == ("max_calls", None, 6)
    assert [index for index, heat in enumerate(result.heat) if heat] == list(range(48, 64))


def test_an_interrupt_retains_the_partial_result(server, monkeypatch):
    def send(*args, send=ExperimentModel.send_request):
        if len(server.requests) == 3:
            raise KeyboardInterrupt
        return send(*args)

    server.respond = answer_from_request
    monkeypatch.setattr(ExperimentModel, "send_request", send)
    with pytest.raises(KeyboardInterrupt):
        cl.why(build_notes_window(63), client=server.openai())
    assert (last_experiment().stopped, last_experiment().heat[63] > 0) == ("interrupted", True)


def test_its_calls_are_recorded_as_side_calls(server):
    server.respond, lab, client = answer_from_request, cl.Lab(), server.openai()
    with lab.record():
        client.chat.completions.create(**build_notes_window(5).request)
        cl.why(lab.traces[0][0], client=client)
    assert [len(trace) for trace in lab.traces] == [1]
    assert len(lab.traces[0].side_calls) == len(server.requests) - 1


def test_the_embedded_model_is_asked_for_log_probabilities():
    messages = [
        make_user_message("It rains."),
        make_user_message(DECIDING_TEXT),
        make_user_message("I like tea."),
        make_user_message("What is the door code?"),
    ]
    window = build_trace([make_chat_call(messages, make_assistant_message("The code is 4821."))])[0]
    for about in (None, "4821"):
        result = cl.why(window, about, model=local.SMALLEST_MODEL)
        assert (result.method, result.top.index) == ("log-probability", 1)
        assert result.top.effect > 4


@pytest.mark.slow
def test_the_default_model_finds_one_block_among_64():
    request, deciding = build_case(9)
    result = cl.why(request, model=local.DEFAULT_MODEL)
    assert result.top.block.text == deciding
    assert result.spent.calls <= 16


def test_real_runs_are_explained_with_valid_requests(corpus, server):
    traces = cl.Lab().load(corpus / "transcripts" / "formats" / "anthropic")
    runs = [row["messages"] for row in islice(read_rows("transcripts/tau_airline.jsonl.gz"), 3)]
    windows = [trace[-1] for trace in (*traces, *map(make_chat_trace, runs))]
    for window in windows:
        results = [block for block in window.blocks if block.kind == "result" and block.text]
        if not results:
            continue

        def respond(request, api=window.api, needed=results[0].text):
            sent = cl.measure(request, api).blocks
            calls, answers = (
                {block.call_id for block in sent if block.kind == kind}
                for kind in ("call", "result")
            )
            assert calls == answers
            return "It is 7." if any(block.text == needed for block in sent) else "No idea."

        server.respond = respond
        result = cl.why(
            cl.measure(window.request, window.api), client=create_client(window.api, server)
        )
        assert result.top.block.text == results[0].text
