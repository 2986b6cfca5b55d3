"""Labels reach threads and pool tasks, and the patches change nothing else."""

import asyncio
import contextvars
import threading
from concurrent.futures import InterpreterPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import context_lab as cl
from context_lab import capture
from tests.chats import make_user_message
from tests.storage.calls import send_chat


def get_user(*args):
    return capture.get_current_labels().user


def get_patched_attributes():
    return [dict(vars(owner)) for owner in (threading.Thread, ThreadPoolExecutor, ThreadPool)]


def test_a_task_has_the_labels_of_its_submission_and_the_worker_retains_none():
    release, callback_users = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        with cl.trace(user="ann"):
            pool.submit(release.wait).add_done_callback(lambda _: callback_users.append(get_user()))
            futures = [pool.submit(get_user)]
        with cl.trace(user="bob"):
            futures.append(pool.submit(get_user))
        futures.append(pool.submit(get_user))
        release.set()
    assert [future.result() for future in futures] == ["ann", "bob", None]
    assert callback_users == [None]


def test_run_in_executor_propagates_labels():
    async def run_as(name):
        with cl.trace(user=name):
            return await asyncio.get_running_loop().run_in_executor(None, get_user)

    async def run_all():
        return await asyncio.gather(*map(run_as, ["ann", "bob", None]))

    assert asyncio.run(run_all()) == ["ann", "bob", None]


@pytest.mark.parametrize(
    "submit",
    [
        lambda pool: [pool.apply(get_user)],
        lambda pool: [pool.apply_async(func=get_user).get()],
        lambda pool: pool.map(get_user, [0]),
        lambda pool: pool.map_async(get_user, [0]).get(),
        lambda pool: pool.starmap(get_user, [(0, 1)]),
        lambda pool: pool.starmap_async(get_user, [(0, 1)]).get(),
        lambda pool: list(pool.imap(get_user, [0], chunksize=2)),
        lambda pool: list(pool.imap_unordered(get_user, [0])),
    ],
)
def test_every_thread_pool_method_propagates_labels(submit):
    with cl.trace(user="creator"):
        pool = ThreadPool(1)
    with pool:
        with cl.trace(user="ann"):
            assert submit(pool) == ["ann"]
        assert submit(pool) == [None]


def test_a_thread_has_its_creators_labels_or_else_its_starters():
    users = []

    class Subclass(threading.Thread):
        def run(self):
            users.append(get_user())

    unlabelled = Subclass()
    with cl.trace(user="ann"):
        threads = [Subclass(), unlabelled, Subclass(context=contextvars.Context())]
    with cl.trace(user="bob"):
        for thread in threads:
            thread.start()
            thread.join()
    assert users == ["ann", "bob", None]


def test_arguments_errors_and_other_context_variables_are_unchanged():
    variable = contextvars.ContextVar("variable", default="default")
    with cl.trace(user="ann"), variable.set("submitter"), ThreadPoolExecutor(1) as pool:
        arguments = {"function": 1, "executor": 2, "values": 3, "fn": 4}
        assert pool.submit(dict, **arguments).result() == arguments
        assert isinstance(pool.submit(divmod, 1, 0).exception(), ZeroDivisionError)
        assert pool.submit(variable.get).result() == "default"
        pool.submit(variable.set, "worker").result()
        assert pool.submit(variable.get).result() == "worker"


def test_an_interpreter_pool_still_pickles_its_tasks():
    with cl.trace(user="ann"), InterpreterPoolExecutor(1) as pool:
        assert pool.submit(abs, -3).result() == 3


def test_stop_restores_the_standard_library():
    expected = get_patched_attributes()
    lab = cl.Lab().start()
    with cl.trace(user="ann"):
        pass
    assert get_patched_attributes() != expected
    lab.stop()
    assert get_patched_attributes() == expected


@pytest.mark.parametrize("sender", ["ann", "bob"])
@pytest.mark.parametrize("use_label", [True, False])
def test_an_announcement_applies_only_to_its_users_call(server, sender, use_label):
    before = {"messages": [make_user_message("Ann's earlier message"), make_user_message("Hi")]}

    def announce_and_send():
        with cl.trace(user="ann" if use_label else None):
            fields = {} if use_label else {"user": "ann"}
            capture.announce_request(
                {"messages": [make_user_message("Hi")], **fields}, before=before
            )
        with cl.trace(user=sender if use_label else None), capture.collect_calls() as calls:
            send_chat(server.openai(), "Hi", user=sender)
        return calls[0].labels.before

    assert contextvars.Context().run(announce_and_send) == (before if sender == "ann" else None)
