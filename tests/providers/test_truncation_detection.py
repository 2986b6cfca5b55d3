from context_lab.core import Call
from context_lab.providers import WindowBuilder, measure
from tests.chats import make_assistant_message, make_user_message

MODEL = "claude-haiku-4-5"
USAGE = {"input_tokens": 30}


def make_tool_round(index):
    call = {"type": "tool_use", "id": f"t{index}", "name": "read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": f"t{index}", "content": "word " * 300}
    return [make_assistant_message([call]), make_user_message([result])]


def test_windows_with_cleared_results_share_their_history():
    builder, messages, nodes = WindowBuilder(), [make_user_message("Read the files.")], {}
    for step in range(50):
        messages = [*messages, *make_tool_round(step)]
        request = {"model": MODEL, "messages": messages}
        sent = measure(request, "anthropic")
        cleared_tokens = step * sent.messages[2].tokens  # all results but the last
        edits = [{"type": "clear_tool_uses_20250919", "cleared_input_tokens": cleared_tokens}]
        response = {
            "usage": {"input_tokens": sent.tokens - cleared_tokens},
            "context_management": {"applied_edits": edits if step else []},
        }
        window = builder.build_window(Call("anthropic", request, response))
        assert window.removed_tokens == cleared_tokens
        prefixes = (window.messages[:length] for length in range(len(messages) + 1))
        nodes |= {id(prefix): prefix for prefix in prefixes}
    assert len(nodes) < 2 * len(messages)


def test_messages_before_a_provider_summary_are_not_counted_until_it_is_removed():
    earlier = [make_user_message("Read the file."), *make_tool_round(0)]
    summary = make_assistant_message([{"type": "compaction", "content": "The file was read."}])
    builder, removed_tokens = WindowBuilder(), []
    for later in ([summary], [summary, make_user_message("And?"), summary], []):
        messages = [*earlier, *later, make_user_message("Continue.")]
        call = Call("anthropic", {"model": MODEL, "messages": messages}, {"usage": USAGE})
        removed_tokens.append(builder.build_window(call).removed_tokens)
    assert min(removed_tokens[:2]) > 300
    assert removed_tokens[2] == 0
