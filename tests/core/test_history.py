"""The windows of a conversation share one History, whose nodes hold running totals."""

import json
import pickle
from itertools import pairwise

import context_lab as cl
from context_lab.core import Call, Labels, LinkedSequence
from context_lab.providers import WindowBuilder, build_trace, window_builder
from tests.chats import make_assistant_message, make_user_message


def measure_history(*messages):
    return cl.measure({"model": "gpt-4o", "messages": list(messages)}).messages


def create_calls(step_count):
    messages = LinkedSequence()
    for _ in range(step_count):
        messages = messages.append(make_user_message("Go on"))
        yield Call("openai-chat", {"model": "gpt-4o", "messages": messages})
        messages = messages.append(make_assistant_message("yes"))


def test_each_node_has_the_totals_of_its_prefix():
    history = measure_history(
        make_user_message("Hello there"),
        make_assistant_message("Hi"),
        make_user_message("Bye"),
        make_assistant_message("Bye"),
    )
    for length in range(5):
        prefix = history[:length]
        assert prefix.tokens == sum(message.tokens for message in prefix)
        assert prefix.tokens == sum(prefix.segment_tokens.values())
    assert [history[:length].input_index for length in range(5)] == [None, 0, 0, 2, 2]


def test_the_prefix_hash_covers_order_and_repetition_but_not_instructions():
    system = {"role": "system", "content": "It is 09:41."}
    yes, no = make_user_message("yes"), make_user_message("no")
    assert measure_history(system, yes, no).prefix_hash == measure_history(yes, no).prefix_hash
    variants = [(yes,), (yes, yes), (yes, no), (no, yes)]
    assert len({measure_history(*messages).prefix_hash for messages in variants}) == 4


def test_a_trace_parses_each_message_once_and_copies_no_list(monkeypatch):
    parsed, parse = [], WindowBuilder.parse_message
    monkeypatch.setattr(
        WindowBuilder, "parse_message", lambda self, raw: parsed.append(raw) or parse(self, raw)
    )
    trace = build_trace(create_calls(200))
    assert len(parsed) == len(trace[-1].messages) == 399
    assert all(new.messages[:-2] is old.messages for old, new in pairwise(trace))


def test_replace_messages_recounts_the_window():
    messages = [
        make_user_message("Hello there"),
        make_assistant_message("Hi"),
        make_user_message("Bye"),
    ]
    window = cl.measure({"model": "gpt-4o", "messages": messages})
    shortened = window_builder.replace_messages(window, window.messages[:1])
    assert shortened.request["messages"] == messages[:1]
    assert shortened.segments == cl.measure(shortened.request).segments


def test_a_call_expands_its_shared_list_only_for_request():
    *_, call = create_calls(2)
    call = call.replace(labels=Labels(before=call.body).replace(user="ann"))
    for body, request in (call.body, call.request), (call.labels.before_body, call.labels.before):
        assert isinstance(body["messages"], LinkedSequence)
        assert json.loads(json.dumps(request))["messages"] == body["messages"]
    assert pickle.loads(pickle.dumps(call)).request == call.request


def test_equal_messages_remain_distinct_when_the_instructions_change():
    yes, builder = make_user_message("yes"), WindowBuilder()
    for text in "It is 09:41.", "It is 09:42.":
        messages = [{"role": "system", "content": text}, yes, make_assistant_message("Sure?"), yes]
        window = builder.build_window(Call("openai-chat", {"messages": messages}))
    assert window.messages[1] is not window.messages[3]


def test_segment_totals_are_correct_on_a_branch_of_a_long_history():
    history = build_trace(create_calls(50))[-1].messages
    branch = history[:70].extend(measure_history({"role": "system", "content": "Be brief."}))
    assert branch.segment_tokens == {
        "history": history[:70].tokens,
        "instructions": branch[-1].tokens,
    }
