"""Edge cases of pages: a list of one trace, only private content, and a very large budget."""

import json
from pathlib import Path

import context_lab as cl
from context_lab import views
from context_lab.views.page import Page, Paragraph, Quote, Table


def test_single_trace_list_renders_as_that_trace():
    messages = [{"role": role, "content": "Hello"} for role in ("user", "assistant") * 2]
    Path("log.json").write_text(json.dumps({"model": "gpt-4o", "messages": messages}))
    lab = cl.Lab()
    added = lab.load("log.json")
    assert cl.figure(added) == cl.figure(lab.traces) == cl.figure(added[0])
    assert cl.figure(added, step=0) == cl.figure(added[0], step=0)
    assert "Added 1 trace" in repr(cl.show(added))


def test_table_of_only_quotes_is_omitted_without_save_text():
    page = Page(parts=[Paragraph("Above"), Table(("Text",), [(Quote("private"),)])])
    assert views.text(page) == "Above"
    assert "<table" not in views.html(page)
    assert "private" in views.text(page, save_text=True)


def test_budget_above_200_000_shows_a_warning():
    assert "unpredictable" in views.text(cl.Config(budget=200_001))
    assert "unpredictable" not in views.text(cl.Config(budget=200_000))
