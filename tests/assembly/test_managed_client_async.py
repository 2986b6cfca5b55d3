"""A managed async client never deadlocks its event loop, and `forget` sees its memory updates."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import context_lab as cl
from context_lab import memory
from context_lab.assembly import ContextPipeline
from tests.compaction.histories import build_request, generate_dialogue
from tests.server import Reply

pytestmark = pytest.mark.usefixtures("no_embedder")

USER_REQUEST = {
    **build_request([("user", "I am allergic to nuts and I live in Leeds.")]),
    "user": "ana",
}


@pytest.fixture(autouse=True)
def short_side_call_timeout(monkeypatch):
    monkeypatch.setitem(cl.managed.__globals__, "SIDE_CALL_TIMEOUT_SECONDS", 3)


def test_side_calls_do_not_exhaust_the_default_executor(server):
    server.respond = lambda body: Reply("They talked of parcels.")
    client = cl.managed(server.openai(True), budget=2000, llm_summarize=True)

    async def send_request():
        # The SDK and DNS resolution use the default executor during the side call.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        await client.chat.completions.create(**build_request(generate_dialogue(60)))

    asyncio.run(send_request())
    assert "They talked of parcels." in str(server.requests[-1])


def test_forget_waits_for_a_reply_that_is_still_being_processed(server, monkeypatch):
    server.respond = lambda body: Reply("allergy: nuts")
    report_answer, is_processed = ContextPipeline.record_answer, threading.Event()

    def report_answer_slowly(*arguments):
        time.sleep(0.3)
        report_answer(*arguments)
        is_processed.set()

    monkeypatch.setattr(ContextPipeline, "record_answer", report_answer_slowly)
    client = cl.managed(server.openai(True), personalization=True)

    async def send_and_forget(lab):
        await client.chat.completions.create(**USER_REQUEST)
        await asyncio.to_thread(lab.forget, user="ana")
        await asyncio.to_thread(is_processed.wait, 5)
        await asyncio.to_thread(memory.wait_for_background_writes)

    with cl.Lab().record() as lab:
        asyncio.run(send_and_forget(lab))
        assert not memory.memories(lab.notes)
        assert not len(lab.traces)


def test_forget_raises_if_it_would_block_the_loop_of_a_side_call(server):
    server.respond = lambda body: Reply("allergy: nuts")
    client = cl.managed(server.openai(True), personalization=True)

    async def send_and_forget(lab):
        await client.chat.completions.create(**USER_REQUEST)
        with pytest.raises(cl.BadInput, match=r"asyncio\.to_thread"):
            lab.forget(user="ana")
        assert (await asyncio.to_thread(lab.forget, user="ana")).traces

    with cl.Lab().record() as lab:
        asyncio.run(send_and_forget(lab))
        assert not memory.memories(lab.notes)
        assert not len(lab.traces)
