"""The calls of a conversation share their messages, so an import is linear in its length."""

import json

import pytest

from context_lab.core import LinkedSequence
from context_lab.importers import read_calls
from context_lab.importers.normalize.content import ChatMessageBuilder
from context_lab.providers import APIS
from tests.importers import logs

STEP_COUNT = 30
MESSAGES = [
    {"role": role, "content": f"{role} {step}"}
    for step in range(STEP_COUNT)
    for role in ("user", "assistant")
]
REQUESTS = [{"model": "gpt-4o", "messages": MESSAGES[: 2 * step + 1]} for step in range(STEP_COUNT)]
RESPONSES = [logs.make_completion(message) for message in MESSAGES[1::2]]
EXCHANGES = list(zip(REQUESTS, RESPONSES, strict=True))


def make_claude_code_log():
    for step in range(STEP_COUNT):
        yield logs.make_claude_user(f"u{step}", f"a{step - 1}", f"user {step}")
        yield logs.make_claude_reply(f"a{step}", f"u{step}", f"m{step}", logs.make_text_part("Ok"))


def make_inspect_sample():
    events = [
        {**logs.MODEL_EVENT, "input": [], "input_refs": [[0, 2 * step + 1]]}
        for step in range(STEP_COUNT)
    ]
    return {**logs.SAMPLE, "events": events, "events_data": {"messages": MESSAGES}}


LOGS = {
    "message list": [MESSAGES],
    "requests": REQUESTS,
    "batch": [{"custom_id": "a", "body": REQUESTS[-1]}],
    "claude code": list(make_claude_code_log()),
    "codex": [logs.make_codex_message(**message) for message in MESSAGES],
    "atif": [
        logs.make_trajectory(
            *({"source": source, "message": "Hi"} for source in ["user", "agent"] * STEP_COUNT)
        )
    ],
    "inspect": [make_inspect_sample()],
    "call log": [{"request": request, "response": response} for request, response in EXCHANGES],
    "har": [logs.make_har_entry(request, json.dumps(response)) for request, response in EXCHANGES],
    "spans": [
        logs.make_span(step + 1, logs.USAGE | {"gen_ai.input.messages": request["messages"]})
        for step, request in enumerate(REQUESTS)
    ],
    "langfuse": [
        logs.OBSERVATION | {"id": f"o{step}", "input": request}
        for step, request in enumerate(REQUESTS)
    ],
    "runs": [
        {"id": f"r{step}", "trace_id": "t", "run_type": "llm", "inputs": request}
        for step, request in enumerate(REQUESTS)
    ],
}


@pytest.mark.parametrize("records", LOGS.values(), ids=LOGS)
def test_each_request_is_a_shared_prefix_of_the_last(records):
    calls = read_calls(logs.save_log(*records))
    histories = [call.body[APIS[call.api].messages_key] for call in calls]
    assert [len(history) for history in histories] == list(range(1, 2 * STEP_COUNT, 2))
    assert type(histories[-1]) is LinkedSequence
    assert all(histories[-1][: len(history)] is history for history in histories)


def test_a_rewind_in_claude_code_shares_the_common_prefix():
    rewind = logs.make_claude_user("u", "a9", "Again")
    reply = logs.make_claude_reply("a", "u", "m", logs.make_text_part("Ok"))
    *_, before, after = read_calls(logs.save_log(*LOGS["claude code"], rewind, reply))
    assert after.body["messages"].parent is before.body["messages"][:20]


def test_each_message_of_an_inspect_pool_is_converted_once(monkeypatch):
    contents, add_message = [], ChatMessageBuilder.add_message

    def record_and_add(builder, message):
        contents.append(message["content"])
        add_message(builder, message)

    monkeypatch.setattr(ChatMessageBuilder, "add_message", record_and_add)
    assert len(list(read_calls(logs.save_log(*LOGS["inspect"])))) == STEP_COUNT
    assert contents.count("user 0") == contents.count("assistant 9") == 1
