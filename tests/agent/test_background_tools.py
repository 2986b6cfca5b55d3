"""Background tools, their progress and their results."""

import threading

import pytest

from context_lab.agent import progress, tool
from tests.agent.scripts import (
    get_change_reasons,
    get_sent_results,
    get_sent_text,
    reply_with_call,
)


@pytest.fixture
def export():
    released, halfway = threading.Event(), threading.Event()

    @tool(background=True)
    def export():
        progress(0.4)
        halfway.set()
        released.wait(30)
        return "saved to out.csv"

    return export, halfway, released


def test_progress_is_in_the_window_until_the_operation_ends(server, create_agent, export):
    export, halfway, released = export
    server.script(reply_with_call("export"), "Started.")
    agent = create_agent(export)
    assert agent.run("Export.").text == "Started." and halfway.wait(30)
    assert ("added", "background") in get_change_reasons(agent.run("How far?").trace[-1])
    assert "export#1 is still running: 40%" in get_sent_text(server)
    released.set()
    agent.session.operations.pending["export#1"].finished.wait(30)
    preview = agent.assemble("And now?")
    assert ("added", "background") in get_change_reasons(agent.run("And now?").trace[-1])
    assert preview.request == server.requests[-1]
    assert get_sent_results(server)[
        -1
    ] == "saved to out.csv" and "still running" not in get_sent_text(server)
    agent.run("Thanks.")
    assert get_sent_results(server).count("saved to out.csv") == 1


def test_the_model_can_wait_for_an_operation(server, create_agent, export):
    export, _, released = export
    server.script(
        reply_with_call("export"),
        lambda request: released.set() or reply_with_call("wait_for", operation="export#1"),
    )
    create_agent(export).run("Export.")
    assert get_sent_results(server)[1:] == ["saved to out.csv"]
