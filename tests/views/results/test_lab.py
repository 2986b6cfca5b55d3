"""The pages of a lab's traces, imports, settings and memories."""

import json
import re
from pathlib import Path

import context_lab as cl
from context_lab import views
from context_lab.config import SETTINGS
from context_lab.memory import memories
from context_lab.memory.entries import Memories, Memory
from context_lab.views.results import traces
from tests.chats import make_assistant_message, make_user_message


def import_traces(count):
    chats = (
        {"messages": [make_user_message(f"Question {index}"), make_assistant_message("Yes")]}
        for index in range(count)
    )
    Path("log.jsonl").write_text("".join(f"{json.dumps(chat)}\n" for chat in chats) + '{"mess')
    lab = cl.Lab()
    return lab, lab.load("log.jsonl")


def test_import_page_is_short_and_lists_problems():
    lab, added = import_traces(200)
    text = views.text(added)
    assert text.startswith("Added 200 traces, 200 steps.")
    assert " ".join(added.problems[0].split()) in " ".join(text.split())
    assert len(text.splitlines()) < 20
    assert views.text(lab.load("log.jsonl")).startswith("No new traces.")


def test_each_listed_id_opens_its_trace(monkeypatch):
    lab, _ = import_traces(12)
    monkeypatch.setattr(traces, "MAX_LISTED_TRACES", 10)
    text = views.text(lab.traces)
    ids = re.findall(r"(?m)^[0-9a-f]{8}\b", text)
    assert [lab.trace(id) for id in ids] == lab.traces[2:]
    assert "the latest 10" in text
    assert views.text(lab.forget(everything=True)) == "Erased 12 traces."
    assert "No model calls yet" in views.text(lab.traces)


def test_abbreviated_ids_are_unique():
    ids = ["0123456789aa", "0123456789bb", "ffffffffffff"]
    assert [traces.abbreviate_id(trace_id, ids) for trace_id in ids] == [
        "0123456789a",
        "0123456789b",
        "ffffffff",
    ]


def test_config_lists_every_setting_and_keeps_its_texts_private():
    config = cl.Config(budget=8_000, pinned=["Quentin"], tool_limits={"search": 500})
    text = views.text(config, save_text=True)
    assert all(re.search(rf"(?m)^{name} ", text) for name in SETTINGS)
    assert re.search(r"budget +8,000 +set +Most input tokens", text)
    assert re.search(r"history_ratio +0.6 +A compaction", text)
    assert "Quentin" in text
    assert "Quentin" not in views.text(config) + views.html(config)


def test_memory_text_is_shown_only_with_save_text():
    result = Memories(
        [Memory("ab12", "personalization", "desk", "ada", "diet", "Eats no nuts", 1e9)]
    )
    assert "Eats no nuts" in views.text(result, save_text=True)
    assert "ab12" in views.text(result)
    assert "nuts" not in views.text(result)
    assert views.text(memories(cl.Lab().notes)).startswith("No memories.")


def test_report_of_a_list_of_traces_has_each_trace():
    lab, added = import_traces(3)
    expected = cl.report(lab, "lab.html").read_bytes()
    assert cl.report(lab.traces, "traces.html").read_bytes() == expected
    assert cl.report(added, "added.html").read_bytes() == expected
