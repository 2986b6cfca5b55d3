"""Properties that every result page must have, in every renderer."""

import json
from importlib import import_module

import pytest

import context_lab as cl
from context_lab import views
from context_lab.providers import build_trace
from context_lab.views.escaping import decode_payload
from context_lab.views.jupyter.widget import MIME_TYPE
from context_lab.views.registry import PAGE_MODULES
from tests.chats import (
    make_assistant_message,
    make_chat_call,
    make_chat_trace,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)
from tests.views import sample_traces
from tests.views.results import samples

parametrize_result_kinds = pytest.mark.parametrize("kind", samples.RESULT_BUILDERS)
KINDS_WITH_FIGURES = ("replay", "tuner", "sweep", "stats", "cache", "carried", "fork", "why")


@pytest.mark.parametrize("name", PAGE_MODULES)
def test_each_registered_type_has_a_class_and_a_page_builder(name):
    module, _, kind = name.rpartition(".")
    assert getattr(import_module(module), kind).__module__ == module
    assert callable(import_module(f"context_lab.views.results.{PAGE_MODULES[name]}").build_page)


@parametrize_result_kinds
def test_saved_output_contains_no_conversation_text(kind):
    bundle = views.show(
        samples.RESULT_BUILDERS[kind](samples.build_private_trace())
    ).build_mime_bundle()
    payload = decode_payload(bundle[MIME_TYPE]["scene"])
    assert payload["page"]["parts"]
    saved = json.dumps([payload, bundle["text/html"], bundle["text/plain"]])
    for text in ("Quentin", "Zanzibar", "QQ-99173", "ring me", sample_traces.KEY):
        assert text not in saved


@parametrize_result_kinds
def test_quoted_text_is_masked_and_escaped(kind):
    sample = samples.RESULT_BUILDERS[kind](samples.build_private_trace())
    text, html = views.text(sample, save_text=True), views.html(sample, save_text=True)
    assert sample_traces.KEY not in text + html
    assert "\x1b" not in text
    assert "<script" not in html


@pytest.mark.parametrize("kind", KINDS_WITH_FIGURES)
def test_figure_is_valid_plotly(kind):
    assert cl.figure(samples.RESULT_BUILDERS[kind](samples.get_support_trace())).data


@pytest.mark.parametrize(
    "kind", [kind for kind in samples.RESULT_BUILDERS if kind not in ("fork", "why")]
)
def test_single_step_of_an_unknown_model_renders(kind):
    trace = build_trace(
        [
            make_chat_call(
                [make_user_message("Hello")], make_assistant_message("Hi"), {"model": "home-made"}
            )
        ],
        id="t",
    )
    view = views.show(samples.RESULT_BUILDERS[kind](trace))
    assert "problem" not in decode_payload(view.session.get_payload())
    assert "None" not in repr(view)


def test_tool_name_is_escaped_in_a_chart():
    name = "<a href='x'>find</a>"
    trace = make_chat_trace(
        [
            make_user_message("Go"),
            make_tool_call_message("c", name),
            make_tool_result_message("c", "ok"),
            make_assistant_message("Done"),
        ]
    )
    payload = decode_payload(views.show(cl.stats([trace])).session.get_payload())
    [chart] = [part for part in payload["page"]["parts"] if part.get("label") == "By tool"]
    assert chart["figure"]["layout"]["yaxis"]["ticktext"] == ["&lt;a href='x'&gt;find&lt;/a&gt; "]
