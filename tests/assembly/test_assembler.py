from hypothesis import given
from hypothesis import strategies as st

from context_lab.assembly import ContextPipeline
from context_lab.compaction.tool_pairs import find_pairing_errors
from context_lab.core.turns import TurnSplitter, split_turns
from context_lab.providers import WindowBuilder, measure
from tests.assembly.conversations import (
    SHIPPING,
    build_chat_request,
)
from tests.chats import (
    make_assistant_message,
    make_system_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)

MESSAGE_GROUPS = [
    [make_user_message("Hi")],
    [make_assistant_message("Hello")],
    [make_system_message("Note")],
    [make_user_message("<memory>m</memory>")],
    SHIPPING,
    [make_tool_call_message("c", "f"), make_tool_result_message("c", "x")],
]
HISTORIES = st.lists(st.sampled_from(MESSAGE_GROUPS), max_size=12).map(
    lambda groups: [message for group in groups for message in group]
)


@given(HISTORIES)
def test_incremental_turn_split_equals_full_split(history):
    messages, splitter = (
        measure(build_chat_request(*history, make_user_message("End"))).messages,
        TurnSplitter(),
    )
    for end in [*range(len(messages) + 1), *reversed(range(len(messages)))]:
        assert splitter.split(messages[:end]) == split_turns(messages[:end])


@given(HISTORIES, st.integers(0, 6), st.booleans(), st.booleans(), st.booleans())
def test_assembled_request_is_valid_and_counted_exactly(history, limit, tools, smart, remember):
    settings = {"history_limit": limit, "keep_tool_results": tools, "smart_context": smart}
    request = build_chat_request(*history, make_user_message("Shipping?"))
    assembled = ContextPipeline({**settings, "long_term_memory": remember, "timezone": "UTC"})(
        request
    )
    builder = WindowBuilder()
    sent = builder.measure(assembled.request)
    assert not list(find_pairing_errors(sent.messages, sent.api))
    assert assembled.request["messages"][-1] == make_user_message("Shipping?")
    assert (sent.tokens, sent.segments) == (assembled.after.tokens, assembled.after.segments)
    assert request == build_chat_request(*history, make_user_message("Shipping?"))
