import json
import subprocess
import sys
from pathlib import Path

import pytest

import context_lab as cl
from context_lab.commands.parser import load_commands, split_magic_line

COMMAND_LINES = [
    "traces",
    "show",
    "show 3",
    "show -1 --block 0",
    "diff",
    "diff 1 2",
    "stats",
    "sql from steps",
    "config",
    "replay --budget 4k",
    "tune",
    "sweep --budget 4k,6k",
    "doctor",
    "check",
    "blame K-",
    "memory",
    "report",
    "export",
    "sample",
    "fork 2 --dry-run",
    "why --dry-run",
    "probe --dry-run",
    "lessons --no-open",
]


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_each_subcommand_prints_text_and_json(cli, log, line):
    cli("import", log)
    status, out, _ = cli(*line.split())
    assert (status, bool(out.strip())) == (0, True)
    assert " object at 0x" not in out
    status, out, _ = cli(*line.split(), "--json")
    assert status == 0
    assert isinstance(json.loads(out), dict | list)


@pytest.mark.parametrize("name", list(load_commands()))
def test_each_subcommand_has_help(cli, name):
    status, out, _ = cli(name, "--help")
    assert status == 0
    assert "--db" in out and "--json" in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shwo", "Did you mean show?"),
        ("show 999", "has no step 999"),
        ("show nobody", "no trace 'nobody'"),
        ("show --max-tokens 5", "Did you mean --budget?"),
        ("replay --strategy smrat", "Did you mean smart?"),
        ("replay --compact_threshold 80", "Did you mean 0.8?"),
        ("config bugdet=1", "Did you mean budget?"),
        ("config --output no/such/folder.yaml", "Cannot write"),
        ("sweep --budget 16,500", "one budget or two"),
        ("import missing.jsonl", "missing.jsonl"),
        ("sql selec 1", "selec"),
        ("forget", "Say what to forget"),
        ("run missing.py", "no script"),
        ("on", "for a notebook"),
        ("why", "paid"),
    ],
)
def test_invalid_input_prints_one_error_line_and_preserves_traces(cli, log, line, message):
    cli("import", log)
    status, _, err = cli(*line.split())
    assert (status, err.count("\n")) == (2, 1)
    assert message in err
    assert len(cl.Lab().traces) == 1


def test_json_has_the_python_values_and_no_text(cli, log):
    cli("--db", "other.duckdb", "import", log)
    out = cli("show", "2", "--json", "--db", "other.duckdb", "--budget", "2,000")[1]
    window, data = cl.Lab("other.duckdb").traces[0][2], json.loads(out)
    assert (data["tokens"], data["segments"], data["budget"]) == (
        window.tokens,
        window.segments,
        2000,
    )
    assert "shipment" not in out


def test_check_exits_with_1_when_a_limit_is_exceeded(cli, log):
    cli("import", log)
    assert [cli("check", "--max-tokens", limit)[0] for limit in (100, 100_000)] == [1, 0]


def test_replay_accepts_the_yaml_output_of_sweep(cli, log):
    cli("import", log)
    sweep = json.loads(cli("sweep", "--budget", "4,000", "5k", "-o", "best.yaml", "--json")[1])
    replay = json.loads(cli("replay", "--config", "best.yaml", "--json")[1])
    assert [row["budget"] for row in sweep["table"]] == [4000, 5000]
    assert replay["config"] == sweep["best"]


def test_terminal_output_contains_no_escape_sequences(cli):
    Path("log.json").write_text(json.dumps([{"role": "user", "content": "\x1b[2Jgone"}]))
    cli("import", "log.json")
    for line in ("show", "show --block 0", "sql select text from blocks", "blame gone"):
        assert "\x1b" not in cli(*line.split())[1]


def test_run_records_a_script_and_forwards_its_arguments_and_status(server, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    Path("script.py").write_text(
        "import sys, openai\n"
        "messages = [{'role': 'user', 'content': ' '.join(sys.argv[1:])}]\n"
        "openai.OpenAI().chat.completions.create(model='gpt-4o', messages=messages)\n"
        "sys.exit(3)"
    )
    process = subprocess.run(
        [sys.executable, "-m", "context_lab", "run", "script.py", "--json", "x"],
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stdout) == (3, "")
    assert "Recorded 1 step in 1 trace" in process.stderr
    assert cl.Lab().traces[0][0].blocks[0].text == "--json x"


def test_lessons_preserves_edited_notebooks(cli):
    cli("lessons", "class", "--no-open")
    notebook = min(Path("class").glob("*.ipynb"))
    notebook.write_text("edited")
    cli("lessons", "class", "--no-open")
    assert notebook.read_text() == "edited"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("   # the inspector, live", []),
        (
            r'import C:\logs\a.json "my log.json" # both',
            ["import", r"C:\logs\a.json", "my log.json"],
        ),
        ("ask What's  #1 in {x}, $y? --model m", ["ask", "What's  #1 in {x}, $y?", "--model", "m"]),
        (
            "sql --json from steps where level = 'normal'",
            ["sql", "from steps where level = 'normal'", "--json"],
        ),
        ("blame '#12345' --trace=\"my run\"", ["blame", "#12345", "--trace=my run"]),
    ],
)
def test_magic_line_is_split_into_arguments(line, words):
    assert split_magic_line(line, "%context") == words


def test_piped_output_is_utf_8_whatever_the_code_page(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert (
        "███" in subprocess.check_output([sys.executable, "-m", "context_lab", "sample"]).decode()
    )
