import datetime
import functools
import json
from dataclasses import dataclass
from typing import Literal

import pytest

import context_lab as cl
from context_lab.agent import Approval, ask_user, tool
from context_lab.agent.tool_execution import format_tool_result
from tests.agent.scripts import (
    RUN_MODES,
    get_change_reasons,
    get_sent_results,
    get_sent_text,
    get_sent_tool_names,
    lookup,
    reply_with_call,
)
from tests.server import Reply


@dataclass
class Seat:
    row: int


def book(day: datetime.date, seats: list[Seat], schema: Literal["a", "b"] = "a", _n: int = 1):
    """Book seats.

    Args:
        day: When to
            travel.

    Returns:
        What was booked.
    """
    return {"weekday": day.isoweekday(), "rows": [seat.row for seat in seats], "day": day}


def test_the_signature_and_docstring_are_the_schema():
    function = tool(book).schema["function"]
    parameters = function["parameters"]
    assert (function["name"], function["description"]) == ("book", "Book seats.")
    assert parameters["required"] == ["day", "seats"]
    assert parameters["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "When to travel.",
    }
    assert (
        parameters["properties"]["schema"]["enum"] == ["a", "b"]
        and "_n" in parameters["properties"]
    )


@pytest.mark.parametrize(
    "doc",
    ["Add.\n\n:param a: The first.", "Add.\n\nParameters\n----------\na : int\n    The first."],
)
def test_other_docstring_styles_and_unresolvable_annotations(doc):
    def add(a: "int", b: "Missing" = None): ...  # noqa: F821, UP037

    add.__doc__ = doc
    properties = tool(add).schema["function"]["parameters"]["properties"]
    assert properties == {
        "a": {"type": "integer", "description": "The first."},
        "b": {"default": None},
    }


def test_arguments_arrive_as_their_declared_types(server, create_agent):
    server.script(reply_with_call("book", day="2027-01-04", seats=[{"row": "3"}]))
    create_agent(book).run("Book.")
    assert json.loads(get_sent_results(server)[0]) == {
        "weekday": 1,
        "rows": [3],
        "day": "2027-01-04",
    }


def test_bound_arguments_of_a_partial_are_hidden_and_cannot_be_overridden(server, create_agent):
    def balance(account: str, currency: str, **more):
        return account

    server.script(
        reply_with_call("balance", currency="EUR", account="other"),
        reply_with_call("balance", currency="EUR"),
    )
    create_agent(functools.partial(balance, account="mine-77")).run("Go.")
    assert "mine-77" not in json.dumps(server.requests[0])
    assert (
        get_sent_results(server)[0].startswith("Error: invalid")
        and get_sent_results(server)[1] == "mine-77"
    )


@pytest.mark.parametrize("run_mode", ["run", "arun"])
def test_every_tool_call_error_is_returned_to_the_model(server, create_agent, run_mode):
    def broken():
        raise KeyError("shelf")

    def empty():
        return next(iter(()))

    tool_calls = [
        ("lookpu", {}),
        ("lookup", "{bad"),
        ("lookup", "[1]"),
        ("lookup", {}),
        ("broken", ""),
        ("empty", ""),
    ]
    server.script(Reply(calls=tool_calls))
    assert RUN_MODES[run_mode](create_agent(lookup, broken, empty), "Go.").text == "OK"
    expected = [
        "Tools: lookup",
        "not JSON",
        "JSON object",
        "order_id: Field required",
        "KeyError: 'shelf'",
        "StopIteration",
    ]
    for text, part in zip(get_sent_results(server), expected, strict=True):
        assert text.startswith("Error") and part in text


def test_any_return_value_can_be_sent():
    import numpy
    import pandas

    frame = pandas.DataFrame({"k": ["a", "a"], "v": [1.5, None]})
    assert json.loads(format_tool_result(frame)) == [{"k": "a", "v": 1.5}, {"k": "a", "v": None}]
    assert json.loads(format_tool_result(frame.groupby("k").v.sum())) == [{"k": "a", "v": 1.5}]
    assert format_tool_result([numpy.int64(2), {3}, Seat(1), None]) == '[2, [3], {"row": 1}, null]'
    assert (
        format_tool_result("a\ud800é") == "a?é" and format_tool_result({(1, 2): 3}) == "{(1, 2): 3}"
    )


def test_invalid_tools_are_rejected(create_agent):
    for tools, message in [
        ([lambda: 1], "cannot name"),
        ([lookup, lookup], "Two tools"),
        (["x"], "is a function"),
    ]:
        with pytest.raises(cl.BadInput, match=message):
            create_agent(*tools)


def test_a_tool_is_neither_shown_to_nor_run_for_other_users(server, create_agent):
    executed = []
    wipe = tool(lambda: executed.append(1), name="wipe", users="admin")
    for user_name in ("ad", None):
        server.script(reply_with_call("wipe"))
        trace = create_agent(lookup, wipe, user=user_name).run("Wipe.").trace
        assert (
            get_sent_tool_names(server) == ["lookup"]
            and "no tool named wipe" in get_sent_text(server)
            and not executed
        )
        assert (get_change_reasons(trace[0]), get_change_reasons(trace[1])) == (
            [("dropped", "users")],
            [],
        )
    server.script(reply_with_call("wipe"))
    create_agent(lookup, wipe, user="admin").run("Wipe.")
    assert executed == [1]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(approval=lambda amount: amount > 10)
    def pay(amount: int):
        paid.append(amount)
        return "paid"

    return pay


def test_each_call_waits_for_its_own_approval(server, create_agent, pay, paid):
    server.script(Reply(calls=[("pay", {"amount": number}) for number in (5, 50, 60)]))
    agent = create_agent(pay)
    result = agent.run("Pay.")
    assert (result.stopped, result.pending.arguments, paid) == ("approval", {"amount": 50}, [5])
    assert (agent.approve().pending.arguments, paid) == ({"amount": 60}, [5, 50])
    assert agent.deny("Too much.").text == "OK" and paid == [5, 50]
    assert get_sent_results(server) == ["paid", "paid", "Not run: the user refused. Too much."]
    with pytest.raises(cl.BadInput, match="No call is waiting"):
        agent.approve()


def test_renaming_a_tool_keeps_its_guard_and_a_failing_guard_runs_nothing(
    server, create_agent, pay, paid
):
    server.script(reply_with_call("send", amount=50), reply_with_call("wire", amount=50))
    assert create_agent(tool(name="send")(pay)).run("Pay.").stopped == "approval"
    create_agent(tool(pay, name="wire", approval=lambda amount: 1 / 0)).run("Pay.")
    assert not paid and "ZeroDivisionError" in get_sent_results(server)[0]


def test_a_new_input_does_not_approve_a_pending_call(server, create_agent, pay, paid):
    server.script(reply_with_call("pay", amount=50))
    agent = create_agent(pay)
    agent.run("Pay.")
    agent.run("Never mind.")
    assert not paid and "not approved" in get_sent_results(server)[0]


def test_an_approval_can_come_after_a_restart_and_asynchronously(server, create_agent, pay, paid):
    server.script(reply_with_call("pay", amount=50))
    create_agent(pay, name="a", lab=cl.Lab("runs.duckdb")).run("Pay.")
    result = RUN_MODES["arun"](create_agent(pay, name="a", lab=cl.Lab("runs.duckdb")), Approval())
    assert (result.text, paid) == ("OK", [50])


@pytest.mark.parametrize(
    ("decision", "expected"), [(True, [50]), (False, []), ("no", []), (None, [])]
)
def test_a_function_can_approve(server, create_agent, pay, paid, decision, expected):
    server.script(reply_with_call("pay", amount=50))
    assert create_agent(pay, approve=lambda call: decision).run("Pay.").stopped is None
    assert paid == expected


def test_ask_user_stops_the_run_and_the_reply_continues_it(server, create_agent):
    server.script(reply_with_call("ask_user", question="Which order?"), "Found.")
    agent = create_agent(ask_user)
    result = agent.run("Find it.")
    assert (result.stopped, result.text, len(server.requests)) == ("question", "Which order?", 1)
    assert agent.run("A1").text == "Found."
    assert [message["content"] for message in server.requests[1]["messages"][-2:]] == [
        "Which order?",
        "A1",
    ]
