import json

import pytest

import context_lab as cl
from context_lab.views.escaping import decode_payload
from context_lab.views.jupyter.widget import MIME_TYPE
from context_lab.views.page import Chart, Code, Page, Quote, Table
from tests.chats import make_assistant_message, make_chat_trace, make_user_message
from tests.views import sample_traces

PRIVATE_WORDS = ("Zanzibar", "Quentin", "QQ-99173", "hacked")


def serialize_view(view):
    """Return all that a notebook saves of `view`, without and with the decoded payload."""
    output = view.build_mime_bundle()
    serialized = json.dumps([output, view.get_state()], indent=1, ensure_ascii=False)
    return serialized, serialized + json.dumps(decode_payload(output[MIME_TYPE]["scene"]))


def build_private_results():
    trace = make_chat_trace(
        sample_traces.build_private_messages(),
        trim_history=lambda messages: messages if len(messages) < 4 else messages[:1],
    )
    full_trace = make_chat_trace(sample_traces.build_private_messages())
    return [
        trace,
        full_trace,
        full_trace[-1],
        cl.diff(full_trace[1], trace[1]),
        cl.facts(trace),
        cl.blame(full_trace, "QQ-99173"),
        cl.attention(full_trace[-1]),
    ]


@pytest.mark.parametrize("index", range(7))
def test_saved_output_contains_no_text(index):
    view = cl.show(build_private_results()[index])
    decoded = serialize_view(view)[1] + repr(view)
    assert [word for word in (*PRIVATE_WORDS, sample_traces.KEY) if word in decoded] == []


def test_saved_output_contains_counts_roles_and_tool_names():
    trace = make_chat_trace(sample_traces.build_private_messages())
    payload = decode_payload(cl.show(trace).build_mime_bundle()[MIME_TYPE]["scene"])["recording"]
    assert [step["tokens"] for step in payload["steps"]] == [window.tokens for window in trace]
    assert ["tool_results", "tool", "result", "lookup"] in [row[:4] for row in payload["blocks"]]


def test_save_text_includes_text_and_masks_keys():
    _, decoded = serialize_view(
        cl.show(make_chat_trace(sample_traces.build_private_messages()), save_text=True)
    )
    assert all(word in decoded for word in PRIVATE_WORDS)
    assert "My key is [masked]" in decoded
    assert sample_traces.KEY[:14] not in decoded


@pytest.mark.parametrize("before", range(20, 45, 6))
def test_key_is_masked_when_truncation_splits_it(before):
    filler = "".join(f"{index:x} " for index in range(0, 10**9, 7919 * 997))
    texts = [f"{turn:>{before - 15}} {sample_traces.KEY} {filler}" for turn in range(1_200)]
    view = cl.show(
        {"model": "gpt-4o", "messages": [*map(make_user_message, texts)]}, save_text=True
    )
    assert "sk-proj" not in serialize_view(view)[1]


def test_save_text_defaults_to_the_lab_setting():
    with cl.Lab(save_text=True).record():
        assert (
            "Quentin"
            in serialize_view(cl.show(make_chat_trace(sample_traces.build_private_messages())))[1]
        )


@pytest.mark.parametrize("save_text", [False, True])
@pytest.mark.parametrize("messages", [9, 900, 4_000])
def test_output_and_its_widget_state_take_at_most_100_kb(messages, save_text):
    trace = make_chat_trace(sample_traces.build_coding_messages(messages))
    view = cl.show(trace, save_text=save_text)
    assert len(serialize_view(view)[0].encode()) <= 100_000
    last = decode_payload(view.build_mime_bundle()[MIME_TYPE]["scene"])["recording"]["steps"][-1]
    assert (last["number"], last["tokens"]) == (len(trace) - 1, trace[-1].tokens)
    assert last["runs"]


def test_large_page_is_truncated_to_the_size_limit():
    rows = [(f"row {index * 7919:x}", index, Quote("語" * 500)) for index in range(5_000)]
    chart = Chart("Noise", {"data": [{"y": [index**3 % 99_991 / 7 for index in range(50_000)]}]})
    page = Page("Huge", [Table(("A", "B", "C"), rows), chart, Code("Said", Quote("語" * 10**6))])
    serialized, decoded = serialize_view(cl.show(page, save_text=True))
    assert len(serialized.encode()) <= 100_000
    assert "row 1eef" in decoded


def test_lone_surrogate_is_saved_escaped():
    trace = make_chat_trace([make_user_message("a\ud800b\x00c"), make_assistant_message("ok")])
    assert rb"a\\ud800b\\x00c" in serialize_view(cl.show(trace, save_text=True))[0].encode()
