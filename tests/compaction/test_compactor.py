"""A Compactor's state across requests, however the caller stores the history."""

import copy

import pytest

import context_lab as cl
from context_lab.capture import collect_calls
from tests.compaction.histories import (
    APIS,
    build_request,
    dump_messages,
    generate_dialogue,
    generate_events,
    generate_tool_rounds,
    get_messages,
)


@pytest.mark.parametrize("api", APIS)
def test_extending_the_last_result_equals_passing_the_full_history(api):
    by_history, by_result = cl.Compactor(budget=2500), cl.Compactor(budget=2500)
    events, last_sent, seen_count = generate_events(2, 25), [], 0
    for end in range(1, len(events)):
        original = build_request(events[:end], api)
        key = "input" if "input" in original else "messages"
        sent = by_result({**original, key: last_sent + get_messages(original)[seen_count:]}).request
        assert sent == by_history(original).request
        last_sent, seen_count = copy.deepcopy(get_messages(sent)), len(get_messages(original))


@pytest.mark.parametrize("api", APIS)
def test_a_window_gives_the_same_as_its_request(api):
    by_request, by_window = cl.Compactor(budget=2500), cl.Compactor(budget=2500)
    events = generate_events(4, 25, dangling=True)
    for end in range(1, len(events)):
        original = build_request(events[:end], api)
        request_result, window_result = by_request(original), by_window(cl.measure(original, api))
        assert (request_result.request, request_result.after.segments, request_result.changes) == (
            window_result.request,
            window_result.after.segments,
            window_result.changes,
        )


def test_new_instructions_and_moved_cache_markers_keep_the_state():
    compactor, events, compactions = cl.Compactor(budget=4000), generate_dialogue(70), 0
    for end in range(101, 121, 2):
        original = build_request(events[:end], "anthropic", system=f"It is minute {end}.")
        text = get_messages(original)[-1]["content"]
        marked = {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
        get_messages(original)[-1]["content"] = [marked]
        result = compactor(original)
        compactions += result.compacted
        assert dump_messages(result.request).count("cache_control") == 1
    assert compactions == 1


def test_a_rewound_or_different_history_resets_the_state():
    compactor = cl.Compactor(budget=2000)
    compactor(build_request(generate_tool_rounds(40)))
    assert compactor(build_request(generate_tool_rounds(2))).request == build_request(
        generate_tool_rounds(2)
    )
    compactor(build_request(generate_tool_rounds(40)))
    assert (
        compactor(build_request(generate_dialogue(50))).request
        == cl.compact(build_request(generate_dialogue(50)), budget=2000).request
    )


def test_a_mutated_request_is_detected_and_a_mutated_result_is_ignored():
    compactor, original = cl.Compactor(budget=2000), build_request(generate_tool_rounds(40))
    first = compactor(original)
    expected = dump_messages(first.request)
    get_messages(first.request)[2]["content"] = "scribbled on"
    assert dump_messages(compactor(original).request) == expected
    get_messages(original)[3]["content"] = "corrected_value_1"
    assert "page_0_id" not in dump_messages(compactor(original).request)


def test_a_preview_or_wont_fit_error_leaves_the_state_unchanged():
    baseline, previewed = cl.Compactor(budget=2500), cl.Compactor(budget=2500)
    for round_count in range(1, 40):
        previewed.preview(build_request(generate_tool_rounds(round_count + 9)))
        with pytest.raises(cl.WontFit):
            previewed(build_request([*generate_tool_rounds(round_count), ("user", "long " * 3000)]))
        assert (
            previewed(build_request(generate_tool_rounds(round_count))).request
            == baseline(build_request(generate_tool_rounds(round_count))).request
        )


def test_changes_account_for_every_token():
    result = cl.compact(build_request(generate_events(5, 20)), budget=3000)
    saved = sum(change.tokens_before - change.tokens_after for change in result.changes)
    assert saved == result.before.tokens - result.after.tokens
    assert repr(result).startswith(f"<Compaction: {result.before.tokens:,} → ")


def test_results_of_calls_stored_by_the_provider_are_not_orphans():
    output = {"type": "function_call_output", "call_id": "c", "output": "row\n" * 5000}
    original = {"model": "gpt-4o", "previous_response_id": "resp_1", "input": [output]}
    [sent] = cl.compact(original, budget=500).request["input"]
    assert sent["call_id"] == "c" and "cut" in sent["output"]


def test_a_compacted_call_is_recorded_with_its_original_request(server):
    original = build_request(generate_dialogue(60))
    with collect_calls() as calls:
        result = cl.compact(original, budget=2000)
        server.openai().chat.completions.create(**result.request)
    assert calls[0].labels.before == original and calls[0].labels.changes == result.changes


def test_each_placeholder_result_is_reported_as_a_change():
    compactor, events = cl.Compactor(budget=4000), generate_dialogue(60)
    assert compactor(build_request(events)).compacted
    for call_id in ("first", "second"):
        events += [("assistant", None, None, [(call_id, "read", {}, None)]), ("user", "Stop.")]
        changes = compactor(build_request(events)).changes
        assert [(change.action, change.reason) for change in changes] == [("added", "pairing")]
