"""Assembly and compaction settings apply to the requests of an agent."""

import pytest

import context_lab as cl
from tests.agent.scripts import (
    generate_text,
    get_sent_text,
)
from tests.chats import make_assistant_message, make_user_message


def test_an_answer_references_its_source_document(server, create_agent):
    documents = ["Refunds are paid within 14 days of a return.", "Parcels ship from Rotterdam."]
    server.script("It is paid within 14 days.")
    [reference] = create_agent(knowledge=documents).run("When do I get my refund?").references
    assert reference.text == documents[0] and reference.text in get_sent_text(server)


def test_assembly_settings_apply_to_the_request(server, create_agent):
    now = [1_800_000_000.0]
    agent = create_agent(history_limit=2, timezone="Asia/Jakarta", clock=lambda: now[0])
    first = [agent.run(text) for text in ("One", "Two", "Three")][-1]
    assert (
        "One" not in get_sent_text(server)
        and "Two" in get_sent_text(server)
        and "2027-01-15" in get_sent_text(server)
    )
    now[0] += 86400
    second = agent.run("Four")
    assert second.trace.id != first.trace.id and len(second.trace) == 1


def test_a_model_written_summary_is_a_side_call_of_the_trace(server, create_agent):
    history = [
        message
        for number in range(30)
        for message in (
            make_user_message(generate_text(f"q{number}", 4)),
            make_assistant_message(generate_text(f"a{number}", 4)),
        )
    ]
    settings = {"strategy": "summarize", "llm_summarize": True, "smart_context": False}
    server.script("They spoke of parts.")
    trace = create_agent(history=history, budget=2000, **settings).run("Well?").trace
    assert (len(trace), len(trace.side_calls)) == (
        1,
        1,
    ) and "They spoke of parts." in get_sent_text(server)


def test_config_is_an_alias_of_context():
    config = cl.Config(budget=900)
    assert cl.Agent(model="gpt-4o", config=config).assemble("Hi").budget == 900
    with pytest.raises(cl.BadInput, match="pass only one"):
        cl.Agent(model="gpt-4o", config=config, context=False)
