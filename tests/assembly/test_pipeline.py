import subprocess
import sys
from pathlib import Path

from context_lab import Compactor, Config
from context_lab.assembly import ContextPipeline
from context_lab.core import Usage
from context_lab.providers import measure
from context_lab.storage import KeyValueStore
from tests.assembly.conversations import RETURNS, build_chat_request, build_small_talk
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)

IMPORT_CHECK_PROGRAM = """
import sys, context_lab as cl
cl.Agent("Be kind. Never guess. Sign off.", model="gpt-4o", context=True).assemble("Hi")
heavy = ("numpy", "onnxruntime", "tokenizers", "duckdb", "snowballstemmer", "huggingface_hub")
print([name for name in heavy if name in sys.modules])
"""


def test_default_agent_imports_no_heavy_library():
    assert (
        subprocess.check_output([sys.executable, "-c", IMPORT_CHECK_PROGRAM], text=True).strip()
        == "[]"
    )


def test_pipeline_without_assembly_settings_only_compacts():
    request = build_chat_request(
        *SUPPORT_MESSAGES, *build_small_talk(50), make_user_message("Refund?")
    )
    assert (
        ContextPipeline({"budget": 700})(request).request == Compactor(budget=700)(request).request
    )


def test_window_and_request_inputs_give_equal_results():
    request, config = (
        build_chat_request(*build_small_talk(9), make_user_message("Hi")),
        {"history_limit": 2, "saved_facts": ["name"]},
    )
    assert (
        ContextPipeline(config)(measure(request)).request
        == ContextPipeline(config)(request).request
    )


def test_a_preview_changes_nothing():
    notes, side_requests = KeyValueStore.create_in_memory(), []
    config = {"history_limit": 2, "long_term_memory": True, "personalization": True}
    pipeline = ContextPipeline(config, name="a", notes=notes, call_model=side_requests.append)
    request = build_chat_request(*build_small_talk(9), make_user_message("I live in Oslo."))
    previewed = pipeline(request, preview=True)
    pipeline.wait_for_memory()
    assert not side_requests
    assert not notes.list()
    assembled = pipeline(request)
    assert (assembled.request, assembled.changes) == (previewed.request, previewed.changes)


def test_reminders_are_appended_and_are_not_the_input():
    request = build_chat_request(
        make_user_message("Go"),
        make_tool_call_message("c", "f"),
        make_tool_result_message("c", "started"),
    )
    assembled = ContextPipeline()(request, reminders=[("background", "f: 40% done")])
    assert assembled.request["messages"][:3] == request["messages"]
    assert "40% done" in assembled.request["messages"][3]["content"]
    assert assembled.after.input_index == 0


def test_additions_stay_within_a_small_budget():
    Path("MEMORY.md").write_text("A line to remember.\n" * 2000)
    config = {
        "budget": 900,
        "memory_file": "MEMORY.md",
        "long_term_memory": True,
        "saved_facts": True,
    }
    pipeline = ContextPipeline(
        config, agent_defaults=True, retrievers=lambda query: "A fact. " * 900
    )
    pipeline.save_facts("plan", "step " * 390)
    assembled = pipeline(
        build_chat_request(*build_small_talk(80), make_user_message("Go")),
        reminders=[("background", "busy " * 900)],
    )
    assert measure(assembled.request).tokens <= 900
    assert assembled.request["messages"][-1] == make_user_message("Go")


def test_new_settings_apply_from_the_next_step():
    pipeline, request = (
        ContextPipeline(),
        build_chat_request(
            *RETURNS,
            make_user_message("Hi"),
            make_assistant_message("Hi"),
            make_user_message("Bye"),
        ),
    )
    assert pipeline(request).request == request
    pipeline.configure(Config(history_limit=0))
    assert pipeline(request).request == build_chat_request(make_user_message("Bye"))


def test_unchanged_messages_are_the_callers_objects_after_the_history_is_edited():
    pipeline = ContextPipeline({"history_limit": 2})
    history = [*build_small_talk(4), make_user_message("First")]
    for messages in (history, [*history[2:6], make_user_message("Second")], history):
        sent = pipeline(build_chat_request(*messages)).request["messages"]
        assert list(map(id, sent)) == list(map(id, messages[-3:]))


def test_reported_usage_calibrates_later_steps_unless_hidden_is_supplied():
    pipeline = ContextPipeline()
    request = build_chat_request(make_user_message("Hi"), model="claude-sonnet-4-5")
    window = pipeline(request).after
    pipeline.record_usage(window.replace(usage=Usage(input=window.tokens + 500)))
    assert pipeline(request).after.tokens == window.tokens + 500
    assert pipeline(request, hidden=0).after.tokens == window.tokens
    assert pipeline.create_successor()(request).after.tokens == window.tokens
