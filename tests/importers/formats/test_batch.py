from tests.chats import make_assistant_message, make_user_message
from tests.importers.logs import (
    import_records,
    make_completion,
    make_text_part,
    read_traces,
    save_log,
)


def make_input_line(custom_id, content):
    body = {"model": "gpt-4o", "messages": [make_user_message(content)]}
    return {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def make_output_line(custom_id, content):
    body = make_completion(make_assistant_message(content))
    return {"custom_id": custom_id, "response": {"status_code": 200, "body": body}, "error": None}


def summarize_traces(traces):
    return [(trace[0].messages[0].text, trace[0].answer, trace[0].status) for trace in traces]


def test_outputs_and_errors_in_any_order_join_their_inputs():
    save_log(make_output_line("2", "B"), make_output_line("1", "A"), name="batch/a_output.jsonl")
    save_log(
        {"custom_id": "3", "response": None, "error": {"code": "expired"}}, name="batch/errors"
    )
    save_log(
        *(make_input_line(custom_id, f"q{custom_id}") for custom_id in "1234"),
        name="batch/z_input.jsonl",
    )
    assert summarize_traces(read_traces("batch")) == [
        ("q1", "A", "ok"),
        ("q2", "B", "ok"),
        ("q3", "", "error"),
        ("q4", "", "unanswered"),
    ]


def test_batches_that_reuse_ids_are_not_mixed_up():
    for day in ("monday", "friday"):
        save_log(make_input_line("request-1", day), name=f"batch/{day}_input.jsonl")
        save_log(make_output_line("request-1", day.upper()), name=f"batch/output_{day}.jsonl")
    assert summarize_traces(read_traces("batch")) == [
        ("friday", "FRIDAY", "ok"),
        ("monday", "MONDAY", "ok"),
    ]


def test_a_request_has_the_same_id_before_and_after_its_answer():
    ((before,),), ((after,),) = (
        import_records(make_input_line("1", "q")),
        import_records(make_input_line("1", "q"), make_output_line("1", "A")),
    )
    assert (before.call.id, before.labels.thread) == (after.call.id, after.labels.thread)


def test_anthropic_message_batches():
    usage = {"input_tokens": 9, "output_tokens": 1}
    message = make_assistant_message([make_text_part("A")]) | {"type": "message", "usage": usage}
    ((window,),) = import_records(
        {
            "custom_id": "1",
            "params": {"model": "claude-haiku-4-5", "messages": [make_user_message("q")]},
        },
        {"custom_id": "1", "result": {"type": "succeeded", "message": message}},
    )
    assert (window.api, window.answer, window.tokens) == ("anthropic", "A", 9)
