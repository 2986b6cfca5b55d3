"""What a lab redacts is kept by no other lab that records the same calls."""

import pytest

import context_lab as cl


@pytest.mark.parametrize("path", [None, "other.duckdb"])
def test_a_labs_patterns_hold_for_the_lab_that_records_beside_it(server, path):
    def send_text(text):
        messages = [{"role": "user", "content": text}]
        server.openai().chat.completions.create(model="gpt-4o", messages=messages)

    beside, careful = cl.Lab(), cl.Lab(path, redact=[r"Zq\d+"])
    with beside.record():
        with careful.record():
            send_text("My code is Zq987654321000.")
        send_text("Zq1 is no secret now.")
    assert careful.traces[0][0].messages[0].text == "My code is [redacted]."
    said = [trace[0].messages[0].text for trace in beside.traces]
    assert said == ["My code is [redacted].", "Zq1 is no secret now."]


def test_they_hold_for_an_agents_saved_conversation_in_that_lab_too(server):
    with cl.Lab("careful.duckdb", redact=[r"Zq\d+"]).record(), cl.Lab().record() as beside:
        cl.Agent(model="gpt-4o", client=server.openai(), name="bot").run("Zq987")
    assert beside.notes.list()[0].value["message"]["content"] == "[redacted]"
