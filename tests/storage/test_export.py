import csv
import json
from pathlib import Path

import duckdb
import pytest

from context_lab.core import Labels
from context_lab.core.redaction import masking
from context_lab.errors import BadInput
from context_lab.lab import Lab
from context_lab.storage import export_calls
from tests.chats import make_assistant_message, make_system_message, make_user_message
from tests.server import API_KEY
from tests.storage.calls import create_call, create_conversation

EXPORT_FILES = ["out.parquet", "out.CSV", "out.jsonl"]


def read_contents(file):
    reader = {"parquet": "read_parquet", "CSV": "read_csv", "jsonl": "read_json"}[
        file.split(".")[1]
    ]
    with duckdb.connect() as db:
        return repr(db.sql(f"from {reader}('{file}')").fetchall())


def list_stored_steps(lab):
    windows = [window for trace in lab.traces for window in (*trace, *trace.side_calls)]
    return [
        (
            window.trace,
            window.step,
            window.request,
            window.response,
            window.labels,
            window.level,
            len(window.attempts),
        )
        for window in windows
    ]


@pytest.mark.parametrize("file", [*EXPORT_FILES, "directory"])
def test_an_export_merges_into_another_lab(file):
    lab = Lab(budget=50)
    unusual_messages = [make_user_message('=1+1\n"\x1b[2J\ud800\0é' * 30)]
    lab.add(
        [
            *create_conversation("a", 3, trace="x"),
            create_call(unusual_messages, outcome="error"),
            create_call(unusual_messages),
        ]
    )
    lab.add(
        [
            create_call(
                [make_user_message("Sum up")],
                trace="x",
                side="summary",
                before={"messages": unusual_messages},
            )
        ]
    )
    lab.export(file)
    team_lab = Lab("team.duckdb")
    assert len(team_lab.load(file)) == 2
    assert team_lab.load(file) == lab.load(file) == []
    assert list_stored_steps(team_lab) == list_stored_steps(lab)


@pytest.mark.parametrize("file", EXPORT_FILES)
@pytest.mark.parametrize("view", [None, "blocks", "replies"])
def test_secrets_are_masked_and_text_can_be_omitted(lab, file, view):
    lab.add(
        [
            create_call(
                [make_user_message(f"Private words {API_KEY}")],
                f"Private words {API_KEY}",
                trace=API_KEY,
            )
        ]
    )
    lab.export(file, view=view)
    assert "Private words [masked]" in read_contents(file) and API_KEY not in read_contents(file)
    lab.export(file, view=view, mask=False)
    assert API_KEY in read_contents(file)
    lab.export(file, view=view, text=False)
    assert "Private" not in read_contents(file) and API_KEY not in read_contents(file)
    with pytest.raises(BadInput, match="no calls to load"):
        lab.load(file)


def test_loading_a_masked_export_keeps_the_original_text(lab):
    lab.add([create_call([make_user_message("a")], 'password: "abcd"')])
    lab.load(lab.export("out.jsonl"))
    assert lab.traces[0][0].answer == 'password: "abcd"'


def test_csv_cells_escape_formulas_and_control_characters(lab):
    lab.add(
        [
            create_call(
                [
                    make_user_message(text)
                    for text in ("=cmd()", " +1", "-2", "@a", "\x1b[2J", "a=b")
                ]
            )
        ]
    )
    with lab.export("blocks.csv", view="blocks").open(encoding="utf-8", newline="") as file:
        cells = [row["text"] for row in csv.DictReader(file)]
    assert cells == ["'=cmd()", "' +1", "'-2", "'@a", "�[2J", "a=b"]


def test_truncated_export_of_selected_traces_loads_partially(lab):
    lab.add([*create_conversation("a", 3), *create_conversation("b", 2)])
    file = lab.export("one.jsonl", 0)
    file.write_bytes(file.read_bytes()[:-30])
    loaded = Lab("team.duckdb").load(file)
    assert ([len(trace) for trace in loaded], len(loaded.problems)) == ([2], 1)


def test_invalid_arguments_are_rejected(lab, tmp_path):
    lab.add(create_conversation("a", 1))
    (tmp_path / "file").touch()
    for path, options in [
        ("a.xlsx", {}),
        ("a.csv", {"view": "x"}),
        (lab.path, {"format": "csv"}),
        ("file/a.csv", {}),
    ]:
        with pytest.raises(BadInput):
            lab.export(path, **options)
    assert len(lab.traces) == 1


@pytest.mark.parametrize("file", EXPORT_FILES)
def test_only_the_owner_can_read_an_export_that_overwrites_a_file(lab, file):
    lab.add([create_call([make_user_message("a")])])
    Path(file).touch(0o644)
    assert lab.export(file).stat().st_mode & 0o777 == 0o600


def test_list_cells_and_labels_stay_text_in_csv(lab):
    lab.add([create_call([make_user_message("a")], trace="=1+1", agent="\x1b[2J")])
    [row] = csv.DictReader(lab.export("traces.csv", view="traces").read_text("utf-8").splitlines())
    assert row["name"] == "'=1+1"
    assert "[2J" in row["agents"] and "\x1b" not in row["agents"]


def test_traces_without_secrets_are_copied_and_a_shared_text_is_scanned_once(lab, monkeypatch):
    instructions = make_system_message("Follow the policy. " * 40)
    lab.add(create_call([instructions, make_user_message(f"Order {index}")]) for index in range(20))
    scanned_texts = []
    monkeypatch.setattr(masking, "find_secrets", lambda text: scanned_texts.append(text) or set())
    monkeypatch.setattr(export_calls, "LineEncoder", None)
    team_lab = Lab("team.duckdb")
    team_lab.load(lab.export("out.parquet"))
    assert scanned_texts.count(instructions["content"]) == 1
    assert list_stored_steps(team_lab) == list_stored_steps(lab)


def test_fragmented_message_lists_and_text_markers_survive_copying(lab, monkeypatch):
    messages, calls = [make_user_message("\ufdd0" + "0" * 24)], []
    for index in range(80):
        calls.append(create_call(list(messages), f"Answer {index} " * 30, trace="x"))
        messages += [make_assistant_message(f"Answer {index} " * 30), make_user_message("Go on")]
    lab.add(calls)
    monkeypatch.setattr(export_calls, "LineEncoder", None)
    team_lab = Lab("team.duckdb")
    team_lab.load(lab.export("out.jsonl"))
    assert list_stored_steps(team_lab) == list_stored_steps(lab)


@pytest.mark.parametrize(
    "changes",
    [
        {"request": {"messages": [make_user_message(f"Use {API_KEY}. " * 20)]}},
        {"request": {"messages": [], "stop": [API_KEY]}},
        {"request": {"messages": [], "user": API_KEY}},
        {"response": {"choices": [{"message": make_assistant_message(API_KEY)}]}},
        {"endpoint": f"https://example.com/{API_KEY}"},
        {"labels": Labels(extra={"note": API_KEY})},
        {"labels": Labels(before={"messages": [make_user_message(API_KEY)]})},
    ],
    ids=["message", "list", "inline field", "response", "endpoint", "label", "original request"],
)
def test_secret_is_masked_in_every_trace_that_shares_it(lab, changes):
    calls = [create_call([make_user_message(f"Order {index}")]) for index in range(3)]
    for index, call in enumerate(calls[:2]):
        call = call.replace(**changes)
        calls[index] = call.replace(labels=call.labels.replace(trace=f"trace {index}"))
    lab.add(calls)
    assert lab.export("raw.jsonl", mask=False).read_text().count(API_KEY) >= 2
    lines = lab.export("out.jsonl").read_text().splitlines()
    assert [json.loads(line)["trace"] for line in lines] == list(lab.traces.ids)
    assert ["[masked]" in line for line in lines] == [True, True, False]
    assert API_KEY not in "".join(lines)


def test_pooled_text_is_masked_by_the_name_of_its_field(lab):
    password = "correct-horse-battery-staple-" * 4
    lab.add([create_call([]).replace(request={"messages": [], "db_password": password})])
    assert password not in lab.export("out.jsonl").read_text()


def test_values_of_a_replaced_call_are_not_exported(lab):
    unanswered = create_call([make_user_message("First draft")], outcome="unanswered")
    lab.add([unanswered.replace(id="call")])
    lab.add([create_call([make_user_message("Final text")]).replace(id="call")])
    contents = lab.export("out.jsonl").read_text()
    assert "Final text" in contents and "First draft" not in contents
