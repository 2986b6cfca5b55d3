import gzip
import re

import pytest

import context_lab as cl
from context_lab.agent import demo
from context_lab.local import DEFAULT_MODEL
from tests.agent.scripts import reply_with_call


def assert_valid_demo_trace(trace):
    called = [
        block.tool
        for window in trace
        for message in window.reply
        for block in message.blocks
        if block.kind == "call"
    ]
    answers = [window.answer for window in trace if window.answer]
    assert called == ["lookup_order", "return_policy", "refund"]
    for answer, fact in zip(answers, ("delivered", "30 days", "79.99", "4242"), strict=True):
        assert fact in answer
    assert {window.level for window in trace} >= {"normal", "warning", "critical"}
    assert any(window.changes for window in trace)
    assert all(window.tokens <= window.budget for window in trace)


def test_the_sample_matches_the_demo_and_has_no_machine_specific_data():
    trace = demo.sample()
    assert_valid_demo_trace(trace)
    assert trace[0].model == DEFAULT_MODEL and trace.cost == 0
    agent = cl.Agent(
        demo.INSTRUCTIONS, [demo.lookup_order, demo.return_policy, demo.refund], DEFAULT_MODEL
    )
    assert trace[0].request == agent.assemble(demo.QUESTIONS[0]).request
    text = gzip.decompress(demo.SAMPLE.read_bytes()).decode()
    assert not re.search(r"127\.0\.0\.1|localhost|/(?:home|root|tmp|work|Users)/", text)


def test_adding_the_sample_to_a_lab_is_idempotent():
    lab = cl.Lab()
    assert list(lab.add(demo.load_sample_calls())) == [demo.sample()]
    assert not lab.add(demo.load_sample_calls())


def test_the_demo_runs_on_any_model_and_can_be_saved(server, tmp_path, monkeypatch, capsys):
    server.script(reply_with_call("lookup_order", order_id="#12345"), "Delivered.")
    trace = demo.demo("gpt-4o", client=server.openai(), echo=True)
    assert "Delivered." in capsys.readouterr().out and "headphones" in trace[1].blocks[-1].text
    monkeypatch.setattr(demo, "SAMPLE", tmp_path / "sample.json.gz")
    demo.save_sample(trace, demo.SAMPLE)
    assert [window.request for window in demo.sample()] == server.requests


@pytest.mark.slow
def test_the_demo_reaches_each_level_compacts_and_answers_correctly():
    assert_valid_demo_trace(demo.demo())
