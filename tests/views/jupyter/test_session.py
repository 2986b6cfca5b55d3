import queue

import pytest

import context_lab as cl
from context_lab.views.escaping import decode_payload
from context_lab.views.jupyter.data_sources import create_source
from context_lab.views.jupyter.session import ViewSession
from context_lab.views.page import Control, Controls, Page, Paragraph
from tests.chats import make_chat_trace, make_user_message
from tests.views import sample_traces


class ViewClient:
    """Sends a front end's requests to a view session."""

    def __init__(self, result, **options):
        self.pushed = queue.Queue()
        self.session = ViewSession(create_source(result, **options), self.pushed.put)

    def send_request(self, method, **params):
        replies = []
        self.session.handle_request({"id": "1", "method": method, "params": params}, replies.append)
        return replies[-1].get("error") or decode_payload(replies[-1]["result"])

    @property
    def payload(self):
        return decode_payload(self.session.get_payload())

    def wait_for_push(self, steps):
        while True:
            payload = decode_payload(self.pushed.get(timeout=30)["scene"])
            if len(payload.get("recording", {}).get("steps", ())) == steps:
                return payload


def send_messages(server, *texts):
    server.openai().chat.completions.create(
        model="gpt-4o", messages=[*map(make_user_message, texts)]
    )


def test_text_is_searched_and_fetched_on_demand():
    client = ViewClient(make_chat_trace(sample_traces.build_private_messages()))
    [block_id] = client.send_request("search", recording="t", query="zanzibar")
    assert client.send_request("texts", recording="t", ids=[block_id], limit=12) == {
        str(block_id): "You help Zan"
    }


def test_live_payload_preloads_text_up_to_the_limit():
    short, long = (
        make_chat_trace(sample_traces.build_coding_messages(count)) for count in (9, 900)
    )
    assert short[-1].blocks[-1].text in ViewClient(short).payload["recording"]["texts"].values()
    assert 10_000 < sum(map(len, ViewClient(long).payload["recording"]["texts"].values())) < 210_000


def test_text_of_a_single_request_is_searchable():
    client = ViewClient({"model": "gpt-4o", "messages": [make_user_message("Hello")]})
    assert client.send_request(
        "search", recording=client.payload["recording"]["id"], query="hello"
    ) == [0]


def test_each_call_pushes_a_payload(server):
    with cl.Lab().record() as lab:
        client = ViewClient(lab)
        assert "recording" not in client.payload
        with cl.trace("run"):
            send_messages(server, "one")
            assert client.wait_for_push(steps=1)["recording"]["name"] == "run"
            send_messages(server, "one", "two")
            assert client.wait_for_push(steps=2)["live"]
        client.session.close()


def test_view_follows_the_latest_trace_until_one_is_chosen(server):
    with cl.Lab().record() as lab:
        latest, named = ViewClient(lab), ViewClient(lab, trace="first")
        for name in ("first", "second"):
            with cl.trace(name):
                send_messages(server, name)
        assert [client.payload["recording"]["name"] for client in (latest, named)] == [
            "second",
            "first",
        ]
        latest.send_request("choose", trace=latest.payload["traces"][-1][0])
        assert latest.payload["recording"]["name"] == "first"
        lab.forget("first")
        assert "recording" not in named.payload
        for client in (latest, named):
            client.session.close()


def test_control_change_replaces_the_page_unless_the_value_is_invalid():
    def build_page(values):
        cl.Config(budget=values["budget"])
        slider = Control("budget", "Budget", values["budget"], range=(-5, 100, 1))
        return Page("Tuner", [Controls([slider], build_page), Paragraph(f"At {values['budget']}")])

    client = ViewClient(build_page({"budget": 10}))
    client.send_request("adjust", values={"budget": 20})
    assert "budget" in client.send_request("adjust", values={"budget": -5})
    assert client.payload["page"]["parts"][1]["text"] == "At 20"


@pytest.mark.parametrize(
    ("name", "args", "expected_error"),
    [
        ("configure", ["budget"], "name=value"),
        ("configure", ["budgett=5"], "budget"),
        ("undo", [], "Nothing has been changed"),
        ("break_on", [], "no command"),
    ],
)
def test_invalid_debugger_command_returns_an_error(server, name, args, expected_error):
    client = ViewClient(cl.Agent(model="gpt-4o", client=server.openai()).debug("Hello"))
    assert expected_error in client.send_request("command", name=name, args=args)
    assert client.payload["debugging"]["state"] == "paused"


def test_static_view_rejects_debugger_commands():
    assert (
        ViewClient(sample_traces.build_team_trace()).send_request("command", name="step", args=[])
        == "This view does not support the request 'command'."
    )
