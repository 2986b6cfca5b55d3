import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

import context_lab as cl
from context_lab import views
from context_lab.providers import build_trace
from context_lab.views.page import Chart, Columns, Page, Paragraph, Quote, StatsRow, Table
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_chat_call,
    make_chat_trace,
    make_user_message,
)
from tests.views import sample_traces


@pytest.fixture(scope="module")
def support():
    return sample_traces.build_support_trace()


def test_text_shows_utilization_and_segments(support):
    window = support[5]
    text = views.text(support, step=5)
    assert f"{window.tokens * 100 // 6000}% full, normal: {window.tokens:,} of 6,000 tokens" in text
    assert re.search(rf"Tool results +{window.segments['tool_results']:,} ", text)
    assert "search_orders result" in text


def test_compacted_step_shows_the_setting_and_tokens_saved(support):
    step = next(step for step, window in enumerate(support) if window.changes)
    saved = cl.diff(support[step]).tokens_saved
    for render in (views.text, views.html):
        rendered = render(support, step=step)
        assert f"{saved:,} tokens saved" in rendered
        assert support[step].changes[0].reason in rendered


def test_framework_truncation_and_its_lost_facts_are_shown():
    text = views.text(
        make_chat_trace(
            SUPPORT_MESSAGES,
            trim_history=lambda messages: (
                messages if len(messages) < 7 else [messages[0], *messages[5:]]
            ),
        )
    )
    assert "Cut at step 3." in text
    assert re.search(r"\d needed facts? lost", text)


def test_unknown_model_has_unknown_level_and_estimated_tokens():
    text = views.text({"model": "homemade-1", "messages": [make_user_message("Hello")]})
    assert re.search(
        r"~\d+ tokens, level unknown: set budget or context_window \(estimated\)", text
    )


def test_status_is_shown_separately_from_level():
    error = {"error": {"code": "context_length_exceeded", "message": "maximum context length"}}
    refused = replace(
        make_chat_call([make_user_message("Hi")]), response=error, outcome="error", http_status=400
    )
    assert re.search(r"full, \w+: .* \(refused as too long\)", views.text(build_trace([refused])))


def test_every_result_type_renders_in_every_format(support):
    lossy = make_chat_trace(SUPPORT_MESSAGES, trim_history=lambda history: history[-1:])
    compaction = cl.compact(support[9].request, budget=2_500)
    results = [
        support,
        support[3],
        support[2:5],
        [support],
        support[3].request,
        sample_traces.build_team_trace(),
        compaction,
        cl.diff(support[3], support[4]),
        cl.blame(support, "ada0@"),
        cl.attention(support[9]),
        cl.facts(lossy),
    ]
    for result in results:
        assert len(views.text(result).splitlines()) > 3
        assert "<table" in views.html(result)
        assert cl.figure(result).data
        assert json.dumps(cl.show(result).build_mime_bundle())


def test_figure_layers_sum_to_window_tokens_and_mark_compactions(support):
    *layers, marks = cl.figure(support).data
    assert [sum(ys) for ys in zip(*(layer.y for layer in layers), strict=True)] == [
        window.tokens for window in support
    ]
    assert list(marks.x) == [step for step, window in enumerate(support) if window.changes]


def test_window_figure_has_a_bar_per_block(support):
    bars = cl.figure(support[4]).data
    placed = sorted(pair for bar in bars for pair in zip(bar.base, bar.x, strict=True))
    assert [tokens for _, tokens in placed] == [block.tokens for block in support[4].blocks]


def test_empty_lab_suggests_the_sample_command():
    assert "%context sample" in views.text(cl.Lab())
    with pytest.raises(cl.BadInput, match="nothing to plot"):
        cl.figure(cl.Lab())


def test_invalid_step_or_result_raises_a_clear_error(support):
    with pytest.raises(cl.NotFound, match="no step 99: its steps are 0 to 20"):
        cl.show(support, step=99)
    with pytest.raises(cl.BadInput, match="Cannot show this int"):
        cl.show(7)


def test_quotes_are_omitted_without_save_text():
    table = Table(("Name", "Said", "Tokens"), [("a", Quote("hush"), 1200), ("b", Quote("now"), 3)])
    page = Page("Title", [Columns([Paragraph(Quote("hush")), StatsRow({"Cost": 0.5})]), table])
    assert views.text(page) == "Title\n\nCost  0.50\n\nName  Tokens\na      1,200\nb          3"
    assert views.text(page, save_text=True).count("hush") == 2


def test_chart_accepts_nan_and_none():
    page = Page("Gaps", [Chart("Line", {"data": [{"y": [1, float("nan"), None]}]})])
    assert cl.show(page).build_mime_bundle()


def test_dollar_signs_are_isolated_from_mathjax():
    assert "<span>$</span>1 to <span>$</span>2" in views.html(Page(parts=[Paragraph("$1 to $2")]))


def test_unsafe_text_is_escaped_in_html_and_terminals():
    trace = make_chat_trace(
        [make_user_message(sample_traces.UNSAFE_TEXT), make_assistant_message("No.")],
        model=sample_traces.UNSAFE_TEXT,
    )
    trace = replace(trace, name=sample_traces.UNSAFE_TEXT)
    html, text = (render(trace, save_text=True) for render in (views.html, views.text))
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert "<img src=x" not in html
    assert r"\x1b[2J\x00\ud800" in text
    assert all(line.isprintable() for line in text.splitlines())


def test_import_loads_no_slow_dependency():
    slow_modules = {"anywidget", "ipywidgets", "plotly", "duckdb", "tiktoken", "numpy"}
    script = "import sys, context_lab.views; print(*sys.modules)"
    root = cl.__path__[0] + "/.."
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True
    )
    assert "context_lab.views" in process.stdout.split()
    assert not slow_modules.intersection(process.stdout.split())
