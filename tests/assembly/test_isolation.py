"""A shared managed client or Compactor keeps users and conversations separate."""

import asyncio
import gc
import json
import random
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from dataclasses import dataclass, field

import pytest

import context_lab as cl
from context_lab import memory
from context_lab.assembly import conversations
from context_lab.capture import RecordingWarning, collect_calls, use_labels
from tests.assembly.conversations import build_small_talk
from tests.chats import make_assistant_message, make_user_message
from tests.compaction.histories import (
    APIS,
    build_request,
    dump_messages,
    generate_dialogue,
    generate_text,
    generate_tool_rounds,
    get_messages,
)
from tests.server import Reply

pytestmark = [
    pytest.mark.usefixtures("no_embedder"),
    pytest.mark.filterwarnings("ignore:This request has no user or thread"),
]

MODEL = "gpt-5.4-mini"
MARKER = re.compile(r"PIN\d+X")
TURN_COUNT = 7
IDENTITIES = ("label", "request", "thread", None, None, None)
MEMORY_SETTINGS = {
    "personalization": True,
    "long_term_memory": True,
    "memory_scope": "user",
    "observe_after": 80,
    "saved_facts": True,
    "summarize_answers": True,
    "history_limit": 4,
    "budget": 1500,
}


@dataclass
class Session:
    """One user's conversation. All sessions share a trace name, an agent name and an opening."""

    index: int
    identity: str | None
    api: str
    inputs: list[str]
    messages: list[dict]
    sent_requests: list[dict] = field(default_factory=list)

    @property
    def marker(self):
        return f"PIN{self.index}X"

    def set_labels(self):
        identity_labels = {
            "label": {"user": f"user-{self.index}", "thread": "shared"},
            "request": {"thread": "shared"},
            "thread": {"thread": f"thread-{self.index}"},
        }
        return use_labels(trace="shared", agent="shared", **identity_labels.get(self.identity, {}))

    def build_request(self, text):
        self.messages.append(make_user_message(text))
        body = {"model": MODEL, "messages": list(self.messages)}
        if self.api == "openai-responses":
            body["input"] = body.pop("messages")
        if self.api == "anthropic":
            body |= {"model": "claude-sonnet-4-5", "max_tokens": 50}
        if self.identity == "request":
            name = f"user-{self.index}"
            body |= {"metadata": {"user_id": name}} if self.api == "anthropic" else {"user": name}
        return body

    def add_reply(self, sent_request):
        self.sent_requests.append(sent_request)
        self.messages.append(make_assistant_message("OK"))


def create_sessions(seed, api, opening_turn_count):
    rng, sessions = random.Random(seed), []
    for index, identity in enumerate(IDENTITIES):
        inputs = ["Hi", "yes"][: rng.randrange(3)]
        while len(inputs) < TURN_COUNT:
            inputs.append(f"I live at PIN{index}X. Where do I live? {generate_text(rng, 6)}")
        sessions.append(Session(index, identity, api, inputs, build_small_talk(opening_turn_count)))
    return sessions


def get_endpoint(client, api):
    if api == "anthropic":
        return client.messages
    return client.responses if api == "openai-responses" else client.chat.completions


def create_client(server, api, asynchronous=False):
    return (server.anthropic if api == "anthropic" else server.openai)(asynchronous)


def run_session(session, client, prepare):
    for text in session.inputs:
        with session.set_labels():
            body = prepare(session.build_request(text))
            response = get_endpoint(client, session.api).with_raw_response.create(**body)
        session.add_reply(json.loads(response.http_request.content))


async def run_async_session(session, client, prepare):
    for text in session.inputs:
        with session.set_labels():
            body = prepare(session.build_request(text))
            response = await get_endpoint(client, session.api).with_raw_response.create(**body)
        session.add_reply(json.loads(response.http_request.content))


def run_concurrently(sessions, seed, client, async_client, prepare=lambda body: body):
    """Run a random half of `sessions` in threads, and the rest as asyncio tasks."""
    shuffled = random.Random(seed).sample(sessions, len(sessions))

    async def run_all():
        await asyncio.gather(
            *(asyncio.to_thread(run_session, s, client, prepare) for s in shuffled[::2]),
            *(run_async_session(s, async_client, prepare) for s in shuffled[1::2]),
        )
        await asyncio.to_thread(memory.wait_for_background_writes)

    asyncio.run(run_all())
    memory.wait_for_background_writes()


def echo_markers(body):
    """Respond with the markers of the request, as a summary or an observation would."""
    return " ".join(["Notes:", *sorted(set(MARKER.findall(json.dumps(body))))])


def assert_no_marker_crosses(sessions, server):
    for session in sessions:
        assert set(MARKER.findall(json.dumps(session.sent_requests))) == {session.marker}
    assert all(len(set(MARKER.findall(json.dumps(body)))) <= 1 for body in server.requests)


@pytest.mark.parametrize(("seed", "api"), list(enumerate(APIS)))
def test_managed_memory_never_crosses_between_interleaved_users(server, seed, api):
    server.respond, sessions, lab = echo_markers, create_sessions(seed, api, 3), cl.Lab()
    clients = [cl.managed(create_client(server, api, a), MEMORY_SETTINGS) for a in (False, True)]
    with lab.record():
        run_concurrently(sessions, seed, *clients)
    assert_no_marker_crosses(sessions, server)
    assert all("<memory>" in dump_messages(session.sent_requests[-1]) for session in sessions)
    markers_by_user = {}
    for entry in memory.memories(lab.notes):
        markers_by_user.setdefault(entry.user, set()).update(MARKER.findall(entry.text))
    assert markers_by_user == {"user-0": {"PIN0X"}, "user-1": {"PIN1X"}, None: {"PIN2X"}}


@pytest.mark.parametrize("wrapper", ["managed", "Compactor"])
@pytest.mark.parametrize(
    ("seed", "api", "opening_turn_count", "settings"),
    [
        (0, "openai-chat", 3, {}),
        (1, "openai-responses", 25, {}),
        (2, "anthropic", 3, {"strategy": "non_destructive"}),
        (3, "openai-chat", 25, {"strategy": "summarize", "summarizer": echo_markers}),
        (4, "openai-responses", 3, {"history_limit": 8, "summarize_answers": True}),
    ],
)
def test_each_interleaved_user_gets_the_result_of_an_unshared_instance(
    server, wrapper, seed, api, opening_turn_count, settings
):
    settings = {"budget": 400, **settings}
    sessions, expected_sessions = (create_sessions(seed, api, opening_turn_count) for _ in range(2))
    client, async_client = create_client(server, api), create_client(server, api, True)
    if wrapper == "managed":
        managed_clients = [cl.managed(plain, **settings) for plain in (client, async_client)]
        run_concurrently(sessions, seed, *managed_clients)
    else:
        shared = cl.Compactor(**settings)
        run_concurrently(sessions, seed, client, async_client, lambda body: shared(body).request)
    assert_no_marker_crosses(sessions, server)
    for session, expected in zip(sessions, expected_sessions, strict=True):
        if wrapper == "managed":
            run_session(expected, cl.managed(client, **settings), lambda body: body)
        else:
            unshared = cl.Compactor(**settings)
            run_session(expected, client, lambda body, compactor=unshared: compactor(body).request)
        assert session.sent_requests == expected.sent_requests
        assert len(get_messages(session.sent_requests[-1])) < len(session.messages) - 1


def send_messages(client, server, messages, **fields):
    """Return the JSON text that the server received for `messages`, after the memory updates."""
    index = len(server.requests)
    client.chat.completions.create(model=MODEL, messages=messages, **fields)
    memory.wait_for_background_writes()
    return json.dumps(server.requests[index])


@pytest.mark.parametrize("labels", [{}, {"agent": "shop"}, {"trace": "shop"}])
def test_without_a_user_or_thread_nothing_is_remembered_and_one_warning_is_issued(server, labels):
    client, lab = cl.managed(server.openai(), personalization=True), cl.Lab()
    with lab.record(), use_labels(**labels), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RecordingWarning)
        for turn_count in range(4):
            send_messages(
                client,
                server,
                [*build_small_talk(turn_count), make_user_message("I live in Oslo.")],
            )
        for turn_count in (3, 0):
            messages = [*build_small_talk(turn_count), make_user_message("Where do I live?")]
            assert "Oslo" not in send_messages(client, server, messages)
    assert sum("no user or thread" in str(warning.message) for warning in caught) == 1
    assert not lab.notes.list()


def test_without_a_user_memory_still_covers_the_requests_own_history(server):
    client = cl.managed(server.openai(), personalization=True, history_limit=0)
    send_messages(client, server, [make_user_message("I live in Oslo.")])
    messages = [
        make_user_message("I live in Oslo."),
        make_assistant_message("OK"),
        make_user_message("Where do I live?"),
    ]
    assert "Oslo" in send_messages(client, server, messages)


@pytest.mark.parametrize("wrapper", ["managed", "Compactor"])
def test_a_history_equal_to_another_users_truncated_request_gets_no_memory(server, wrapper):
    settings = {"personalization": True, "history_limit": 0}
    client, compactor = cl.managed(server.openai(), **settings), cl.Compactor(**settings)

    def send(*messages):
        if wrapper == "managed":
            return send_messages(client, server, messages)
        result = compactor({"model": MODEL, "messages": list(messages)})
        memory.wait_for_background_writes()
        return dump_messages(result.request)

    question = make_user_message("Which parcels ship on Sunday?")
    send(make_user_message("I live in Oslo."))
    assert "Oslo" not in send(
        make_user_message("I live in Oslo."), make_assistant_message("OK"), question
    )
    assert "Oslo" not in send(
        question, make_assistant_message("OK"), make_user_message("Where do I live?")
    )


def test_a_thread_has_memory_that_other_threads_and_users_do_not_get(server):
    client, question = (
        cl.managed(server.openai(), personalization=True),
        [make_user_message("Where do I live?")],
    )
    with use_labels(thread="first"):
        send_messages(client, server, [make_user_message("I live in Oslo.")])
        assert "Oslo" in send_messages(client, server, question)
        assert "Oslo" not in send_messages(client, server, question, user="ben")
        assert "Oslo" not in send_messages(client, server, question, extra_body={"user": "ben"})
    with use_labels(thread="second"):
        assert "Oslo" not in send_messages(client, server, question)


def test_a_users_memory_survives_a_restart_until_the_user_is_forgotten(server):
    program = f"""
import context_lab as cl, openai
client = cl.managed(
    openai.OpenAI(base_url={server.url!r}, api_key="test"),
    personalization=True,
    embedding_model=".",
)
with cl.Lab().record():
    client.responses.create(model={MODEL!r}, input="I live in Oslo.", user="ana")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    client, lab = cl.managed(server.openai(), personalization=True), cl.Lab()
    with lab.record():
        assert "Oslo" in send_messages(
            client, server, [make_user_message("Where do I live?")], user="ana"
        )
        lab.forget(user="ana")
        assert "Oslo" not in send_messages(
            client, server, [make_user_message("Where do I live?")], user="ana"
        )


@pytest.mark.parametrize("asynchronous", [False, True])
def test_side_calls_are_labelled_with_the_user_of_the_request(server, asynchronous):
    plain = server.openai(asynchronous)
    client = cl.managed(plain, personalization=True, llm_summarize=True, budget=1000)
    body = build_request(
        [*generate_dialogue(40), ("assistant", "OK", None, []), ("user", "I live in Oslo.")]
    )

    async def send():
        await client.chat.completions.create(**body, user="ana")
        await asyncio.get_running_loop().shutdown_default_executor()
        with ThreadPoolExecutor(1) as pool:
            await asyncio.wrap_future(pool.submit(memory.wait_for_background_writes))

    with collect_calls() as calls:
        asyncio.run(send()) if asynchronous else client.chat.completions.create(**body, user="ana")
        memory.wait_for_background_writes()
    side_labels = {(call.labels.side, call.labels.user) for call in calls if call.labels.side}
    assert side_labels == {("summary", "ana"), ("personalization", "ana")}


@pytest.mark.parametrize("chain_field", ["previous_response_id", "conversation"])
def test_calls_with_different_chain_ids_share_no_state(server, chain_field):
    client = cl.managed(server.openai(), budget=8000, personalization=True)
    server.respond = lambda body: Reply("OK", input_tokens=9000)
    first_input = [make_user_message("I live in Oslo.")]
    client.responses.create(model=MODEL, input=first_input, **{chain_field: "id_ana"})
    memory.wait_for_background_writes()
    index, second_input = (
        len(server.requests),
        [*first_input, make_user_message("Where do I live?")],
    )
    client.responses.create(model=MODEL, input=second_input, **{chain_field: "id_ben"})
    memory.wait_for_background_writes()
    assert server.requests[index]["input"] == second_input


def test_a_named_agent_keeps_a_conversation_per_labelled_user(server):
    def create_agent(user_name):
        with cl.trace(user=user_name):
            return cl.Agent(model=MODEL, client=server.openai(), name="shop")

    with cl.Lab().record():
        create_agent("ana").run("I live in Oslo.")
        assert create_agent("ben").history == []
        assert create_agent("ana").history[0] == make_user_message("I live in Oslo.")


def test_recall_reads_the_callers_conversation():
    compactor = cl.Compactor(strategy="non_destructive", budget=2000)
    bodies = [build_request(generate_tool_rounds(30, seed=seed)) for seed in range(4)]
    expected = [get_messages(body)[3]["content"] for body in bodies]
    contexts = [Context(), Context()]
    contexts[0].run(compactor, bodies[0])
    assert expected[0] in compactor.recall(3)  # the only conversation
    contexts[1].run(compactor, bodies[1])
    for index in (2, 3):
        Context().run(compactor, {**bodies[index], "user": f"user-{index}"})
    for index in (0, 1):
        assert expected[index] in contexts[index].run(compactor.recall, 3)
    for index in (2, 3):
        with cl.trace(user=f"user-{index}"):
            assert expected[index] in compactor.recall(3)
    for user_name in (None, "other"):
        with cl.trace(user=user_name), pytest.raises(cl.NotFound, match="cannot identify"):
            compactor.recall(3)


def test_a_caller_that_replaces_its_last_message_keeps_its_cuts():
    compactor, history = cl.Compactor(budget=4000), generate_dialogue(70)
    results = [
        compactor(build_request([*history[:end], ("user", "Retrieved text and a question.")]))
        for end in range(100, 120, 2)
    ]
    assert results[0].compacted
    assert not any(result.compacted for result in results[2:])


@pytest.mark.parametrize("wrapper", ["managed", "Compactor"])
def test_the_least_recently_used_conversations_are_freed(server, monkeypatch, wrapper):
    def count_conversations():
        gc.collect()
        return sum(type(item) is conversations.ConversationState for item in gc.get_objects())

    monkeypatch.setattr(conversations, "MAX_CONVERSATIONS", 4)
    client, compactor = cl.managed(server.openai(), budget=1000), cl.Compactor(budget=1000)
    initial_count = count_conversations()
    for index in range(20):
        body = {**build_request(generate_dialogue(2)), "user": f"user-{index}"}
        client.chat.completions.create(**body) if wrapper == "managed" else compactor(body)
    assert count_conversations() - initial_count == 4


def test_a_streamed_answer_updates_memory_when_its_stream_ends(server):
    client = cl.managed(server.openai(), personalization=True)
    messages = [make_user_message("I live in Oslo.")]
    list(client.chat.completions.create(model=MODEL, messages=messages, user="ann", stream=True))
    memory.wait_for_background_writes()
    assert "Oslo" in send_messages(
        client, server, [make_user_message("Where do I live?")], user="ann"
    )


def test_a_reused_pool_worker_recalls_for_the_submitter():
    compactor = cl.Compactor(strategy="non_destructive", budget=2000)
    bodies = [
        {**build_request(generate_tool_rounds(30, seed=seed)), "user": f"user-{seed}"}
        for seed in range(2)
    ]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(compactor, bodies[0]).result()
        Context().run(compactor, bodies[1])
        with pytest.raises(cl.NotFound, match="cannot identify"):
            pool.submit(compactor.recall, 3).result()
        compactor(bodies[1])
        assert get_messages(bodies[1])[3]["content"] in pool.submit(compactor.recall, 3).result()
