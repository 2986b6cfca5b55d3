"""A trace has at most one user, and `forget(user=...)` erases exactly that user's data."""

import asyncio
import json
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.pool import ThreadPool

import duckdb
import pytest

import context_lab as cl
from context_lab.commands.cli import main
from context_lab.core import Call, Labels
from context_lab.errors import NotFound
from context_lab.memory.worker import MemoryWorker
from context_lab.storage import get_trace_id, ingest
from tests.chats import make_assistant_message, make_user_message
from tests.storage.calls import create_call, create_conversation, read_stored_bytes

EMAIL = r"[\w.]+@[\w.]+"


@pytest.fixture(params=["one batch", "separate batches"])
def add_calls(request, lab):
    def add_and_list_users(calls):
        for batch in [calls] if request.param == "one batch" else [[item] for item in calls]:
            lab.add(batch)
        return list_users(lab)

    return add_and_list_users


def list_users(lab):
    """Return the user of each call, by trace."""
    query = """select list(coalesce(calls."user", '-') order by calls.time) as users
        from calls group by trace order by min(calls.time)"""
    return [list(users) for users in lab.sql(query).users]


def with_fields(source, **fields):
    return replace(source, request=source.request | fields)


def create_response_call(index, name=None, outcome="ok", **fields):
    request = {"model": "gpt-4o", "input": "Go on", **fields}
    response = {"id": f"r{index}", "output": []}
    labels = Labels(user=name)
    return Call(
        "openai-responses", request, response, f"c{index}", index, 0, outcome, labels=labels
    )


@pytest.mark.parametrize(
    "labels",
    [{}, {"trace": "support"}, {"thread": "1"}, {"thread": "1", "source": "log.jsonl"}],
)
def test_identical_conversations_are_separated_by_user(add_calls, labels):
    chats = [create_conversation("clocks", 2, user=name, **labels) for name in ("ann", "bob", None)]
    calls = [item for turn in zip(*chats, strict=True) for item in turn]
    assert add_calls(calls) == [["ann"] * 2, ["bob"] * 2, ["-"] * 2]


def test_a_retry_joins_only_its_own_user_and_chain(add_calls):
    calls = [
        create_response_call(0, "ann", "error"),
        create_response_call(1, "bob"),
        create_response_call(2, "ann", "error", previous_response_id="x"),
        create_response_call(3, "ann", previous_response_id="y"),
        create_response_call(4, "ann"),
    ]
    assert add_calls(calls) == [["ann", "ann"], ["bob"], ["ann"], ["ann"]]


def test_a_chain_is_joined_by_its_user_and_by_calls_with_no_user(add_calls):
    calls = [
        create_response_call(0, "ann"),
        create_response_call(1, "bob", previous_response_id="r0"),
        create_response_call(2, previous_response_id="r0"),
        create_response_call(3, "ann", previous_response_id="r2"),
        create_response_call(4, "bob", previous_response_id="r2"),
    ]
    assert add_calls(calls) == [["ann", "-", "ann"], ["bob"], ["bob"]]


@pytest.mark.parametrize(
    ("summariser", "expected"),
    [
        (None, [["ann"] * 3 + ["-", "ann"], ["bob"]]),
        ("bob", [["ann"] * 3, ["bob"], ["bob"], ["ann"]]),
    ],
)
def test_a_summary_does_not_join_two_users(add_calls, summariser, expected):
    calls = list(create_conversation("clocks", 3, user="ann"))
    text = "\n".join(message["content"] for message in calls[-1].request["messages"])
    summary = "They went through several facts on clocks."
    calls.append(
        create_call([make_user_message(f"Summarize this:\n{text}")], summary, user=summariser)
    )
    calls += [
        create_call([make_user_message(f"So far: {summary}"), make_user_message("Next?")], user=n)
        for n in ("bob", "ann")
    ]
    assert add_calls(calls) == expected


def test_a_side_call_does_not_join_another_users_latest_trace(add_calls):
    calls = [create_call([make_user_message("Hi")], user=name) for name in ("ann", "bob")]
    calls.append(create_call([make_user_message("Take notes")], user="ann", side="observer"))
    calls.append(
        create_call(
            [make_user_message("Why?")],
            user="bob",
            side="why",
            forked_from=(get_trace_id(calls[0]), 0),
        )
    )
    assert add_calls(calls) == [["ann", "ann"], ["bob"], ["bob"]]


@pytest.mark.parametrize("distinct_replies", [True, False])
def test_many_anonymous_conversations_with_one_opening_stay_separate(lab, distinct_replies):
    replies = [f"Hello {index * distinct_replies}" for index in range(300)]
    lab.add([create_call([make_user_message("Hi")], reply) for reply in replies])
    lab.add(
        create_call(
            [
                make_user_message("Hi"),
                make_assistant_message(reply),
                make_user_message(f"Question {index}"),
            ]
        )
        for index, reply in enumerate(replies)
    )
    assert [len(trace) for trace in lab.traces] == [2] * 300
    assert all(trace[0].answer == trace[1].messages[1].text for trace in lab.traces)


def test_an_unlabelled_call_prefers_its_own_opening_to_a_threads(lab):
    lab.add(
        [create_call([make_user_message("Hi")]), create_call([make_user_message("Hi")], thread="1")]
    )
    lab.add(
        [
            create_call(
                [make_user_message("Hi"), make_assistant_message("OK"), make_user_message("More")]
            )
        ]
    )
    assert [len(trace) for trace in lab.traces] == [2, 1]


def test_calls_without_ids_are_not_deduplicated_across_users(lab):
    calls = [
        replace(create_call([make_user_message("Hi")], user=name), id="", time=None)
        for name in ("ann", "bob")
    ]
    assert len(lab.add(calls)) == 2


def test_a_shared_name_is_selected_by_user(lab):
    calls = [
        create_call([make_user_message(name)], trace="support", user=name)
        for name in ("ann", "bob")
    ]
    lab.add(calls)
    assert lab.trace("support").id == get_trace_id(calls[1])
    assert lab.trace("support", user="ann").id == get_trace_id(calls[0])
    with pytest.raises(NotFound, match="of user 'cy'"):
        lab.trace("support", user="cy")
    assert [summary.user for summary in lab.traces.list_summaries()] == ["ann", "bob"]
    with pytest.raises(cl.BadInput, match="2 users have a trace named 'support'"):
        lab.forget("support")
    assert lab.forget("support", user="cy").traces == 0
    assert lab.forget("support", user="ann").traces == 1
    assert list_users(lab) == [["bob"]]


def test_forget_erases_anonymous_forks_and_keeps_other_users_thread_state(lab):
    source, _ = lab.add(
        [create_call([make_user_message("Hi")], thread="1", user=name) for name in ("ann", "bob")]
    )
    lab.add([create_call([make_user_message("Fork")], forked_from=(source.id, 0))])
    for name in ("ann", "bob", None):
        lab.notes.put("long_term_memory", json.dumps(["bot", name, "1"]), str(name), "text")
    assert str(lab.forget(user="ann")) == "Erased 2 traces and 1 note."
    assert [note.key for note in lab.notes.list()] == ["bob", "None"]


@pytest.fixture
def mixed_lab(lab, monkeypatch):
    """A lab as rules version 1 wrote it: one named trace has two users, a fork and a side call."""
    first = create_call([make_user_message("Zq9-ann")], trace="support", user="ann")
    source_id = get_trace_id(replace(first, labels=replace(first.labels, user=None)))
    calls = [
        first,
        with_fields(create_call([make_user_message("Zq9-bob")], trace="support"), user="bob"),
    ]
    calls.append(create_call([make_user_message("Why?")], side="why", forked_from=(source_id, 0)))
    with monkeypatch.context() as patch:
        patch.setattr(ingest.TraceMatcher, "assign_trace", lambda *args: source_id)
        lab.add(calls)
    lab.add([create_call([make_user_message("Fork")], user="ann", forked_from=(source_id, 0))])
    assert list_users(lab) == [["ann", "bob", "-"], ["ann"]]
    lab.export("mixed.jsonl")
    with duckdb.connect(str(lab.path)) as db:
        db.execute("update _lab set rules = 1")
    return lab


@pytest.mark.parametrize("from_export", [False, True])
def test_a_mixed_trace_is_split_and_its_first_user_keeps_the_id(mixed_lab, from_export):
    lab = cl.Lab("copy/lab.duckdb") if from_export else mixed_lab
    if from_export:
        lab.load("mixed.jsonl")
    lab.add(
        [
            create_call([make_user_message("More")], trace="support", user=name)
            for name in ("ann", "bob")
        ]
    )
    assert list_users(lab) == [["ann", "-", "ann"], ["bob", "bob"], ["ann"]]
    assert lab.traces[-1].forked_from == (lab.trace("support", user="ann").id, 0)
    lab.forget(user="ann")
    assert list_users(lab) == [["bob", "bob"]]
    assert b"Zq9-ann" not in read_stored_bytes(lab)


@pytest.mark.parametrize(
    "identify",
    [
        lambda source, name: replace(source, labels=Labels(user=name)),
        lambda source, name: with_fields(source, user=name),
        lambda source, name: with_fields(source, safety_identifier=name),
        lambda source, name: with_fields(source, metadata={"user_id": name}),
    ],
)
def test_redacted_users_stay_different_and_can_be_forgotten_without_the_patterns(identify):
    lab = cl.Lab(redact=[EMAIL, r"\d+"])
    for name in ("ann@example.com", "bob@example.com"):
        lab.add(identify(item, name) for item in create_conversation("clocks", 2))
    [ann, _], [bob, _] = list_users(lab)
    assert ann != bob
    assert b"example.com" not in read_stored_bytes(lab)
    copy = cl.Lab("copy/lab.duckdb", redact=[r"\d+"])
    copy.load(lab.export("calls.jsonl"))
    for target in (cl.Lab(), copy):
        assert target.forget(user="ann@example.com").traces == 1
        assert list_users(target) == [[bob, bob]]


@pytest.mark.parametrize("label", ["trace", "thread", "agent"])
def test_redacted_labels_stay_different(label):
    lab = cl.Lab(redact=[EMAIL])
    lab.add(
        [
            create_call([make_user_message("Hi")], **{label: f"chat {name}@example.com"})
            for name in ("ann", "bob")
        ]
    )
    assert len({getattr(trace[0].labels, label) for trace in lab.traces}) == 2
    assert b"example.com" not in read_stored_bytes(lab)
    if label == "trace":
        assert lab.trace("chat ann@example.com").id == lab.traces[0].id
        assert lab.traces[0].name.startswith("chat [redacted]#")


def test_forgetting_a_trace_with_a_redacted_thread_erases_its_saved_conversation():
    lab = cl.Lab(redact=[r"\d+"])
    lab.add([create_call([make_user_message("Hi")], thread="a1/2026-01-01", user="user7")])
    lab.notes.put("conversation", json.dumps(["bot", "user7", "a1"]), "key", "Hi")
    assert str(lab.forget(0)) == "Erased 1 trace and 1 note."


def run_in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


@pytest.mark.parametrize("seed", range(4))
def test_interleaved_users_never_cross_and_forget_is_exact(server, seed):
    """Each conversation opens with "Hi" and gets identical replies."""
    generator, turn_count = random.Random(seed), 3
    names = [f"user{index}@example.com" for index in range(8)]
    lab, client = cl.Lab(redact=[EMAIL] if seed % 2 else []), server.openai()

    async def run_conversation(name, trace_name, runners, async_client):
        local = random.Random(f"{seed} {name} {trace_name}")
        messages = [make_user_message("Hi")]
        marker = f"marker-{(name or 'anonymous').partition('@')[0]}-"
        for turn in range(turn_count):
            field = name and local.choice([None, "user", "safety_identifier"])
            request = {"model": "gpt-4o", "messages": messages, **({field: name} if field else {})}
            await asyncio.sleep(local.random() / 100)
            with cl.trace(trace_name, user=None if field else name):
                if runner := local.choice([None, *runners]):
                    await runner(lambda request=request: client.chat.completions.create(**request))
                else:
                    await async_client.chat.completions.create(**request)
            messages = [
                *messages,
                make_assistant_message("OK"),
                make_user_message(f"{marker}{turn}"),
            ]

    async def run_all(executor, pool):
        loop = asyncio.get_running_loop()
        runners = [
            lambda send: asyncio.wrap_future(executor.submit(send)),
            lambda send: loop.run_in_executor(None, send),
            lambda send: asyncio.to_thread(pool.apply_async(send).get),
            lambda send: asyncio.to_thread(run_in_thread, send),
        ]
        async with server.openai(asynchronous=True) as async_client, asyncio.TaskGroup() as group:
            for name in generator.sample([*names, None], len(names) + 1):
                for trace_name in (None, "support"):
                    group.create_task(run_conversation(name, trace_name, runners, async_client))

    def list_conversations():
        return sorted((len(trace), trace[-1].messages[-1].text) for trace in lab.traces)

    with lab.record(), ThreadPoolExecutor(2) as executor, ThreadPool(2) as pool:
        asyncio.run(run_all(executor, pool))
        for name in names:
            lab.notes.put("saved_facts", json.dumps(["bot", name, None]), name[:5], "fact")
        forgotten, *remaining = generator.sample(names, len(names))
        result = lab.forget(user=forgotten)  # the latest calls are still in the journal
    assert (result.traces, result.notes) == (2, 1)
    markers = [name[:5] for name in remaining] + ["anonymous"]
    assert list_conversations() == sorted([(turn_count, f"marker-{m}-1") for m in markers] * 2)
    assert all(len(set(users)) == 1 for users in list_users(lab))
    assert len({users[0] for users in list_users(lab)}) == len(markers)
    assert sorted(note.key for note in lab.notes.list()) == sorted(markers[:-1])
    assert forgotten[:5].encode() not in read_stored_bytes(lab)


def test_a_redacted_user_is_absent_from_notes_and_keeps_their_memory(server):
    def create_agent(lab, address, **settings):
        return cl.Agent(
            model="gpt-4o",
            client=server.openai(),
            lab=lab,
            name="desk",
            user=address,
            saved_facts=["city"],
            **settings,
        )

    lab = cl.Lab("users.duckdb")
    for address, city in ("ann@example.com", "Oslo"), ("bob@example.com", "Lima"):
        agent = create_agent(lab, address, redact=[EMAIL])
        with lab.record():
            agent.run(f"Hello from {city}")
        agent.session.assembler.pipeline.save_facts("city", city)
    assert len(lab.traces) == 2
    assert b"@example.com" not in read_stored_bytes(lab)

    lab = cl.Lab(shutil.copy(lab.path, "copy.duckdb"))  # a lab that has no redact patterns
    agent = create_agent(lab, "ann@example.com")
    assert [entry.text for entry in agent.memory] == ["Oslo"]
    assert agent.history[0]["content"] == "Hello from Oslo"
    assert [entry.text for entry in cl.memory.memories(lab.notes, user="bob@example.com")] == [
        "Lima"
    ]
    lab.forget(user="ann@example.com")
    assert [entry.text for entry in cl.memory.memories(lab.notes)] == ["Lima"]


def test_forget_waits_for_a_running_memory_update(lab):
    started = threading.Event()

    def write_note():
        started.set()
        time.sleep(0.2)
        lab.notes.put("saved_facts", '[null, "ann", null]', "city", {"text": "Oslo"})

    worker = MemoryWorker()
    worker.submit_job(write_note)
    started.wait()
    lab.forget(user="ann")
    worker.wait_for_jobs()
    assert lab.notes.list() == []


def test_the_forget_command_selects_a_shared_name_by_user(lab):
    for name in "ann", "bob":
        lab.add(create_conversation(name, 1, user=name, trace="support"))
    main(["forget", "support", "--user", "ann", "--db", str(lab.path)])
    assert list_users(lab) == [["bob"]]


def test_the_forget_command_rejects_a_missing_lab(capsys):
    assert main(["forget", "--user", "ann", "--db", "typo.duckdb"]) == 2
    assert "There is no lab at" in capsys.readouterr().err
