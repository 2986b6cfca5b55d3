"""A window is immutable: changing the request that it returns affects nothing else."""

import context_lab as cl


def test_an_edited_request_is_recounted():
    window = cl.measure({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]})
    edited = window.request
    edited["messages"][0]["content"] += " there" * 100
    assert cl.measure(edited).tokens == window.tokens + 100


def test_an_edited_request_changes_no_recording(server):
    lab, agent = cl.Lab(), cl.Agent("Be brief.", model="gpt-4o", client=server.openai())
    with lab.record():
        for window in (agent.run("Hi").trace[0], lab.traces[0][0]):
            window.request["messages"][0]["content"] = "Changed."
            window.response["choices"].clear()
        agent.run("More")
    assert [window.request for window in lab.traces[0]] == server.requests
    assert lab.traces[0][0].response["choices"]


def test_the_labels_of_a_cut_step_print_no_text(server):
    agent = cl.Agent(model="gpt-4o", client=server.openai(), history_limit=0, pinned="Quentin")
    agent.run("I am Zebedee.")
    labels = agent.run("Who am I?").trace[-1].labels
    assert "Zebedee" in str(labels.before)
    assert "Zebedee" not in repr(labels)
    assert "Quentin" not in repr(labels)


def test_trace_repr_masks_and_escapes_its_name():
    trace = cl.Trace("id", (), "\x1b[2J sk-proj-" + "aB3dE6gH9" * 5)
    assert repr(trace) == "<Trace \\x1b[2J [masked]: 0 steps>"
