"""Write the `complete/` directory of format_1.zip with the code of the first release.

    git worktree add ../release 76e05e5
    PYTHONPATH=../release python tests/storage/write_format_1.py

The directory has a lab, a journal that was never ingested, an export, and `expected.json`, which
is what that release reads from them. The archive's other members are copied unchanged.
"""

import json
import sys
import tempfile
import zipfile
from dataclasses import asdict
from pathlib import Path

from context_lab.store.lines import Entry
from context_lab.window import Call, Change, Labels

import context_lab as cl
from context_lab import memory
from context_lab.analysis.attention import Curve
from context_lab.config import SETTINGS
from tests.server import Reply, Server

ARCHIVE = Path(__file__).resolve().with_name("format_1.zip")
ALL_SETTINGS = cl.Config(**{name: item.default for name, item in SETTINGS.items()}).replace(
    budget=9000, tool_limits={"search": 500}, prices={"gpt-4o": {"input": 2.5}}, expect=["0123"]
)


def create_labeled_call(call_id):
    """Return a call in which every field, label and change field differs from its default."""
    change = Change(
        "clipped", "tool_limits", "tool_results", "tool", "search", "hash-1", "hash-2", 9, 4, "note"
    )
    labels = Labels(
        trace=f"trace {call_id}",
        thread=f"thread {call_id}",
        agent="planner",
        user="üser-3",
        side="probe",
        forked_from=("0123456789ab", 2),
        kernel="kernel-1",
        cell="cell-1",
        source="log.jsonl",
        partial=True,
        settings=ALL_SETTINGS.to_dict(),
        before={"model": "gpt-4o", "input": [{"role": "user", "content": "Uncut. " * 40}]},
        changes=(change,),
        extra={"attempt": [1, None]},
    )
    instructions = "Answer in one sentence. " * 10
    request = {"model": "gpt-4o", "instructions": instructions, "input": "Grüße \ufdd0 🙂"}
    response = {"instructions": instructions, "output": [], "usage": {"input_tokens": 70}}
    endpoint = "http://127.0.0.1/v1/responses"
    return Call(
        "openai-responses",
        request,
        response,
        call_id,
        1.8e9,
        0.25,
        "incomplete",
        200,
        endpoint,
        labels,
    )


def list_orders() -> list[dict]:
    """List the user's orders."""
    return [{"id": f"A-{index}", "status": "shipped"} for index in range(60)]


def run_agents(server):
    """Store every kind of memory, and conversations that use every field of an entry."""
    server.respond = lambda request: "Noted."

    def create_agent(name, **options):
        return cl.Agent(model="gpt-4o", client=server.openai(), name=name, user="user-1", **options)

    agent = create_agent("concierge", personalization=True, smart_context=True, history_limit=2)
    for text in ("I am allergic to peanuts.", "I live in Oslo.", "Suggest a snack."):
        agent.run(text)
        agent.wait()

    server.script(
        Reply(calls=[("save_facts", {"field": "seat", "value": "14C"}), ("list_orders", {})]),
        "Saved.",
    )
    create_agent("clerk", tools=[list_orders], saved_facts=["seat"], variable_threshold=200).run(
        "My seat is 14C. List my orders."
    )

    for name, reflect_after in (("observer", 5000), ("reflector", 20)):
        agent = create_agent(
            name, long_term_memory=True, observe_after=60, reflect_after=reflect_after
        )
        for index in range(5):
            agent.run(f"My locker {index} has the code 40{index}7. " + "It is by the door. " * 8)
            agent.wait()

    cl.Sequential(create_agent("author"), create_agent("editor")).run("Write a title.")


def write_lab(directory):
    lab = cl.Lab(directory / "lab.duckdb")
    with Server() as server, lab.record():
        run_agents(server)
        server.anthropic().messages.create(
            model="claude-sonnet-4-5", max_tokens=9, messages=[{"role": "user", "content": "Hi"}]
        )
    curve = Curve((0.0, 1.0), (1000, 8000), ((0.0, 0.1), (0.2, 0.3)), "probe", measured=False)
    lab.notes.put("curve", "", "gpt-4o", curve.to_dict())
    lab.add([create_labeled_call("stored")])
    lab.export(directory / "export.jsonl")
    lab._store.journal.add(Entry(create_labeled_call("journaled"), '{"budget": 9000}', "kernel-1"))
    lab.notes.put("journaled", "scope", "key", {"value": 1}, [0.5, 0.25])
    return lab


def read_expected(lab):
    windows = [window for trace in lab.traces for window in (*trace, *trace.side_calls)]
    return {
        "calls": {window.call.id: asdict(window.call) for window in windows},
        "memories": [asdict(entry) for entry in memory.memories(lab.notes)],
        "notes": [
            [note.kind, note.scope, note.key, note.value, note.vector is not None]
            for note in lab.notes.list()
        ],
        "conversations": {
            name: [asdict(entry) for entry in load_entries(lab, name)]
            for name in ("concierge", "clerk", "observer", "editor")
        },
    }


def load_entries(lab, name):
    agent = cl.Agent(model="gpt-4o", name=name, user="user-1", lab=lab)
    assert agent.history
    return agent.conversation.entries()


def main():
    if Path(cl.__file__).is_relative_to(ARCHIVE.parents[2]):
        sys.exit("Set PYTHONPATH to a checkout of the first release.")
    with zipfile.ZipFile(ARCHIVE) as archive:
        names = [name for name in archive.namelist() if not name.startswith("complete/")]
        members = {name: archive.read(name) for name in names}
    with tempfile.TemporaryDirectory() as directory:
        lab = write_lab(Path(directory))
        for path in filter(Path.is_file, Path(directory).rglob("*")):
            members[f"complete/{path.relative_to(directory).as_posix()}"] = path.read_bytes()
        # Reading ingests the journal, so it must follow the copy.
        members["complete/expected.json"] = json.dumps(read_expected(lab)).encode()
    with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


if __name__ == "__main__":
    main()
