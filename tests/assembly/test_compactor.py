"""The public `compact` and `Compactor` apply only the assembly settings that are set explicitly."""

import pytest

import context_lab as cl
from context_lab import memory

INSTRUCTIONS = "You are a support agent. Never promise a date. Be warm."


def build_request(turn_count):
    messages = [{"role": "system", "content": INSTRUCTIONS}]
    for index in range(turn_count):
        messages += [
            {"role": "user", "content": f"Question {index}. " + "word " * 40},
            {"role": "assistant", "content": f"Answer {index}. " + "reply " * 40},
        ]
    return {"model": "gpt-4o", "messages": [*messages, {"role": "user", "content": "And now?"}]}


def test_only_explicit_assembly_settings_apply():
    request = build_request(6)
    result = cl.compact(request, history_limit=4)
    assert result.request["messages"] == [request["messages"][0], *request["messages"][-5:]]
    assert {change.reason for change in result.changes} == {"history_limit"}
    assert cl.compact(request).request == request
    assert (
        cl.compact(request, optimize_prompt=True).request["messages"][0]["content"] != INSTRUCTIONS
    )


def test_compactor_and_managed_client_send_equal_requests(server):
    settings = {"history_limit": 8, "budget": 350}
    compactor, client = cl.Compactor(**settings), cl.managed(server.openai(), **settings)
    for turn_count in range(7):
        client.chat.completions.create(**build_request(turn_count))
        assert compactor.preview(build_request(turn_count)).request == server.requests[-1]
        assert compactor(build_request(turn_count)).request == server.requests[-1]


def test_recall_works_with_assembly_settings():
    compactor = cl.Compactor(history_limit=50, budget=400, strategy="non_destructive")
    assert compactor(build_request(6)).compacted
    assert build_request(6)["messages"][2]["content"].strip() in compactor.recall(2)


@pytest.mark.filterwarnings("ignore:This request has no user or thread")
def test_observer_reads_each_answer_from_the_next_request():
    side_requests = []
    compactor = cl.Compactor(
        summarizer=lambda request: side_requests.append(request) or "The user asked questions.",
        long_term_memory=True,
        observe_after=150,
        budget=5000,
    )
    for turn_count in range(9):
        compactor(build_request(turn_count))
        memory.wait_for_background_writes()
    assert "Question 0" in str(side_requests[0])


def test_mutating_the_result_does_not_change_the_window():
    window = cl.measure(build_request(1))
    cl.compact(window).request["messages"][0]["content"] = "Changed."
    assert window.request == build_request(1)


def test_changing_the_request_of_a_preview_does_not_change_the_window():
    window = cl.measure(build_request(1))
    cl.Compactor().preview(window).request["messages"][-1]["content"] = "Changed"
    assert window.request == build_request(1)
