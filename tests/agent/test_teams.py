import random
import re
import threading

import pytest

import context_lab as cl
from context_lab.agent import Manager, Parallel, Routed, Sequential, ask_user, tool
from context_lab.agent.handoff import replace_repeated_passages
from tests.agent.scripts import (
    RUN_MODES,
    generate_text,
    get_change_reasons,
    get_sent_results,
    get_sent_text,
    get_sent_tool_names,
    reply_with_call,
)

REPORT = generate_text("the report", 10)


@pytest.fixture
def create_member(create_agent):
    return lambda name, *tools, **options: create_agent(
        *tools, instructions=f"You are {name}.", name=name, **options
    )


def get_agent_name(request):
    return re.search(r"You are (\w+)", request["messages"][0]["content"])[1]


@pytest.mark.parametrize("run_mode", RUN_MODES)
def test_a_nested_team_shares_one_trace_with_steps_labeled_by_agent(
    server, create_member, run_mode
):
    server.respond = lambda request: f"{get_agent_name(request)} says hi"
    team = Sequential(
        create_member("a"), Parallel(create_member("b"), create_member("c")), create_member("d")
    )
    result = RUN_MODES[run_mode](team, "The task.")
    assert result.text == "d says hi" and sorted(window.agent for window in result.trace) == list(
        "abcd"
    )
    assert all(
        part in get_sent_text(server) for part in ("The task.", "a says", "b says", "c says")
    )
    assert sum(row.tokens for row in cl.stats(result.trace).agents) == result.trace.tokens


def test_the_lab_has_the_team_as_one_trace(server, create_agent):
    lab = cl.Lab()
    with lab.record():
        result = Sequential(create_agent(), create_agent()).run("Go.")
    assert list(lab.traces) == [result.trace]
    assert [window.agent for window in result.trace] == ["agent_1", "agent_2"]


@pytest.mark.parametrize("run_mode", ["run", "arun"])
def test_parallel_members_run_concurrently(server, create_member, run_mode):
    barrier = threading.Barrier(2)
    server.respond = lambda request: str(barrier.wait(20))
    text = RUN_MODES[run_mode](Parallel(create_member("a"), create_member("b")), "Go.").text
    assert sorted(re.findall(r"\d", text)) == ["0", "1"]


def test_only_the_last_member_streams(server, create_member):
    server.script("Draft", "Final")
    assert "".join(Sequential(create_member("a"), create_member("b")).stream("Go.")) == "Final"


def test_a_manager_calls_its_workers_as_tools(server, create_member):
    server.script(reply_with_call("finder", task="Find it."), "It is in Oslo.", "Oslo.")
    result = Manager(create_member("boss"), [create_member("finder"), create_member("writer")]).run(
        "Private question"
    )
    assert [window.agent for window in result.trace] == ["boss", "finder", "boss"]
    assert (
        get_sent_tool_names(server, 0) == ["finder", "writer"]
        and get_sent_tool_names(server, 1) == []
    )
    assert "Private" not in get_sent_text(server, 1) and get_sent_results(server) == [
        "It is in Oslo."
    ]


def test_a_router_is_a_function_or_an_agent(server, create_member):
    members = [create_member("billing"), create_member("shipping")]
    assert Routed(lambda task: "billing", members).run("Hi").agent == "billing"
    server.script("Shipping.")
    result = Routed(create_member("desk"), members).run("Where is it?")
    assert [window.agent for window in result.trace] == ["desk", "shipping"]
    with pytest.raises(cl.BadInput, match="not one of billing, shipping"):
        Routed(lambda task: "sales", members).run("Hi")


def test_a_worker_can_ask_and_wait_for_approval_through_its_team(server, create_member):
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", approval=True)
    server.script(
        reply_with_call("clerk", task="Pay."),
        reply_with_call("ask_user", question="Whom?"),
        reply_with_call("pay"),
        "Paid.",
        "Done.",
    )
    team = Sequential(Manager(create_member("boss"), [create_member("clerk", pay, ask_user)]))
    assert team.run("Go.").text == "Whom?"
    assert team.run("Ann.").pending.name == "pay" and not paid
    result = team.approve()
    assert (result.text, paid, len(result.trace)) == ("Done.", [1], 5)


def test_a_team_suspended_in_the_debugger_resumes_without_it(server, create_member):
    server.script(reply_with_call("ask_user", question="Whom?"))
    team = Parallel(create_member("a", ask_user), create_member("b"))
    assert team.debug("Go.").resume().stopped == "question"
    result = team.run("Ann.")
    assert result.stopped is None and [window.agent for window in result.trace] == list("aab")


@pytest.mark.parametrize("deduplicate", [True, False])
def test_a_repeated_handoff_passage_is_sent_once(server, create_member, deduplicate):
    server.respond = lambda request: f"By {get_agent_name(request)}.\n\n{REPORT}"
    team = Sequential(
        Parallel(create_member("a"), create_member("b")),
        create_member("c", deduplicate=deduplicate),
    )
    trace = team.run("Go.").trace
    assert get_sent_text(server).count(REPORT) == 2 - deduplicate
    assert (("deduplicated", "deduplicate") in get_change_reasons(trace[-1])) == deduplicate
    last = next(row for row in cl.stats(trace).agents if row.agent == "c")
    assert last.duplicates > 100 and (last.wasted == 0) == deduplicate


def test_a_worker_gets_in_full_what_only_its_manager_has_seen(server, create_member):
    server.script(reply_with_call("w", task=REPORT), f"Checked:\n\n{REPORT}")
    trace = (
        Manager(create_member("boss"), [create_member("w")]).run(f"Check this.\n\n{REPORT}").trace
    )
    assert (
        REPORT in get_sent_text(server, 1)
        and "Same as the passage above" in get_sent_results(server)[0]
    )
    assert ("deduplicated", "deduplicate") in get_change_reasons(trace[2])


def test_passages_with_the_same_ends_are_not_confused():
    first, second = (f"{REPORT} {middle} {REPORT}" for middle in ("yes", "no"))
    text = f"{first}\n\n{second}\n\n{second}"
    assert replace_repeated_passages(text, {}) == text


@pytest.mark.parametrize("seed", range(4))
def test_every_reference_points_to_a_passage_of_the_same_request(server, create_member, seed):
    rng = random.Random(seed)
    passages = [
        f"Passage {number}. {generate_text(number, 6)} End {number}." for number in range(6)
    ]
    server.respond = lambda request: "\n\n".join(rng.choices(passages, k=2))
    strategy = ["smart", "truncate", "summarize", "sliding_window"][seed]
    settings = {"budget": 1400, "strategy": strategy, "smart_context": False}
    team = Sequential(*(create_member(name, **settings) for name in "abc"))
    for _ in range(6):
        team.run(f"Work on this.\n\n{rng.choice(passages)}")
    reference_count = 0
    for text in (get_sent_text(server, number) for number in range(len(server.requests))):
        for match in re.finditer(r'\[Same as the passage above: "Passage (\d)', text):
            reference_count += 1
            assert passages[int(match[1])] in text[: match.start()]
    assert reference_count > 5


def test_invalid_teams_are_rejected(create_member):
    for members, message in [
        ((create_member("a", user="u"), create_member("b", user="v")), "one user"),
        ((create_member("a"), create_member("a")), "Two members"),
        ((), "at least one"),
        (("a",), "made of agents"),
    ]:
        with pytest.raises(cl.BadInput, match=message):
            Sequential(*members)
