import json
import re
from dataclasses import replace

import pytest

import context_lab as cl
from context_lab.views.escaping import decode_payload
from tests.chats import make_chat_trace
from tests.views import sample_traces


def render_report(traces, **options):
    """Return the report's HTML, followed by its decoded payloads."""
    page = cl.report(traces, "out/report.html", **options).read_text("utf-8")
    stored = json.loads(re.search(r'id="scenes">(.*?)</script>', page)[1])
    return page + json.dumps([decode_payload(payload) for payload in stored["scenes"]])


@pytest.fixture
def private_trace():
    return replace(
        make_chat_trace(sample_traces.build_private_messages()),
        name=f"Quentin, {sample_traces.KEY}",
    )


def test_report_masks_keys_by_default(private_trace):
    assert sample_traces.KEY not in render_report(private_trace)
    assert "I am Quentin Quibble. Never ring me. My key is [masked]" in render_report(private_trace)
    assert f"My key is {sample_traces.KEY}" in render_report(private_trace, mask=False)


def test_report_without_text_contains_only_numbers(private_trace):
    page = render_report([private_trace, cl.blame(private_trace, "QQ-99173")], text=False)
    assert [word for word in ("Quentin", "Zanzibar", "QQ-99173", "hacked") if word in page] == []
    assert f'"tokens": {private_trace[-1].tokens}' in page


def test_lab_report_includes_every_trace():
    lab = cl.Lab()
    lab.add(
        window.call
        for trace in (sample_traces.build_support_trace(2), sample_traces.build_team_trace())
        for window in trace
    )
    assert render_report(lab).count('"recording":') == len(lab.traces)


def test_empty_lab_and_unwritable_path_raise_clear_errors(private_trace, tmp_path):
    with pytest.raises(cl.BadInput, match="nothing to report"):
        cl.report(cl.Lab(), "report.html")
    with pytest.raises(cl.BadInput, match="Cannot write the report"):
        cl.report(private_trace, tmp_path)


def test_only_the_owner_can_read_a_report_that_overwrites_a_file(private_trace, tmp_path):
    path = tmp_path / "report.html"
    path.touch(0o644)
    assert cl.report(private_trace, path).stat().st_mode & 0o777 == 0o600
