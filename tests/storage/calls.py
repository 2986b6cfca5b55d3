"""Build calls as capture would produce them, and run other processes on the same lab."""

import itertools
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from context_lab.core import Call, Labels
from tests.chats import make_assistant_message, make_system_message, make_user_message

ROOT = str(Path(__file__).parents[2])
_call_counter = itertools.count()


def create_call(messages, reply="OK", *, tools=None, outcome="ok", usage=None, **labels):
    index = next(_call_counter)
    message = make_assistant_message(reply) if isinstance(reply, str) else reply
    response = {
        "choices": [{"index": 0, "message": message}],
        **({"usage": usage} if usage else {}),
    }
    if outcome == "error":
        response = {"error": {"message": "Try again"}}
    request = {"model": "gpt-4o", "messages": list(messages), **({"tools": tools} if tools else {})}
    labels = Labels(**{"kernel": "k", **labels})
    return Call(
        "openai-chat", request, response, f"c{index}", 1.7e9 + index, 0.1, outcome, labels=labels
    )


def create_conversation(topic, turns, keep=None, **labels):
    """Yield the calls of a chat whose client sends the last `keep` messages."""
    history = []
    for turn in range(turns):
        history.append(
            make_user_message(f"Tell me fact number {turn} that you know about {topic}, please.")
        )
        answer = f"Fact {turn} about {topic} is that it has exactly {turn * 7} moving parts."
        yield create_call(
            [make_system_message("Be brief."), *history[-(keep or len(history)) :]],
            answer,
            **labels,
        )
        history.append(make_assistant_message(answer))


def send_chat(client, *messages, **options):
    messages = [
        make_user_message(message) if isinstance(message, str) else message for message in messages
    ]
    return client.chat.completions.create(model="gpt-4o", messages=messages, **options)


def read_stored_bytes(lab):
    """Return every byte in the lab's directory, and every row, which DuckDB compresses."""
    import duckdb

    data = b"".join(file.read_bytes() for file in lab.path.parent.rglob("*") if file.is_file())
    if lab.path.exists():
        with duckdb.connect(str(lab.path)) as db:
            for (table,) in db.sql("select table_name from duckdb_tables()").fetchall():
                data += repr(db.sql(f"from {table}").fetchall()).encode()
    return data


def start_python(code, *arguments, **options):
    code = f"import sys; sys.path.insert(0, {ROOT!r})\n{code}"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    )


def run_python(code, *arguments, **options):
    with start_python(code, *arguments, **options) as process:
        output = process.communicate()[0]
    assert process.returncode == 0
    return output


@contextmanager
def lock_in_subprocess(path):
    """Lock the database at `path` from another process, as a DuckDB shell does."""
    code = "import duckdb; db = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with start_python(code, path) as process:
        process.stdout.readline()
        yield


# A process that records: `send_text(text)` makes one call, and nothing leaves the process.
RECORDER_SCRIPT = """
import httpx2
from context_lab.lab import Lab
answer = {"choices": [{"message": {"role": "assistant", "content": "OK"}}]}
client = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=answer)))
def send_text(text):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
    client.post("http://127.0.0.1/v1/chat/completions", json=body).raise_for_status()
lab = Lab().start()
"""
