import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.error import UsageError

import context_lab as cl
from context_lab.commands.parser import load_commands
from tests.chats import make_user_message


def send_message(server, text="Hello"):
    server.openai().chat.completions.create(model="gpt-4o", messages=[make_user_message(text)])


def run_magic(shell, line):
    return shell.run_line_magic("context", line)


def test_loading_prints_the_lab_path_once(capsys, shell):
    shell.run_line_magic("reload_ext", "context_lab")
    capsys.readouterr()
    shell.run_line_magic("unload_ext", "context_lab")
    assert (cl.Lab.get_active(), shell.find_line_magic("context")) == (None, None)
    shell.run_line_magic("load_ext", "context_lab")
    [line] = capsys.readouterr().out.splitlines()
    assert str(cl.Lab().path) in line


def test_loading_imports_no_slow_dependency():
    slow_modules = {
        "duckdb",
        "numpy",
        "pandas",
        "plotly",
        "openai",
        "tiktoken",
        "ipywidgets",
        "httpx",
        "httpx2",
    }
    program = (
        "import sys, IPython; "
        "IPython.InteractiveShell.instance().run_line_magic('load_ext', 'context_lab');"
        f"sys.exit(' '.join(sys.modules.keys() & {slow_modules}) or 0)"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_off_pauses_recording_and_on_resumes_it(shell, server):
    send_message(server, "one")
    run_magic(shell, "off")
    send_message(server, "two")
    run_magic(shell, "on")
    send_message(server, "three")
    assert list(run_magic(shell, "sql select text from blocks order by text").text) == [
        "one",
        "three",
    ]


def test_subcommands_return_the_python_objects(shell, log):
    [trace] = run_magic(shell, f"import {log}")
    assert run_magic(shell, "replay --budget 4000").tokens == cl.replay(trace, budget=4000).tokens
    assert run_magic(shell, "blame Never contact").entered == 0
    assert run_magic(shell, "traces --json")[0]["steps"] == len(trace)


def test_invalid_usage_raises_usage_error(shell):
    with pytest.raises(UsageError, match="no trace"):
        run_magic(shell, "show")


def test_config_subcommand_and_config_magic_stay_in_sync(shell, server, caplog):
    send_message(server)
    shell.run_line_magic("config", "ContextLab.budget = 10")
    assert run_magic(shell, "traces")[0][0].level == "critical"
    run_magic(shell, "config budget=1k tool_limits=search=500")
    assert shell.run_line_magic("config", "ContextLab.budget") == 1000
    shell.run_line_magic("config", "ContextLab.budget = -1")
    assert run_magic(shell, "config") == cl.Config(budget=1000, tool_limits={"search": 500})


def test_cell_magic_records_one_named_trace(shell, server):
    shell.user_ns |= {"ask": send_message, "server": server}
    shell.run_cell("%%context my run\nask(server, 'a')\nask(server, 'b')").raise_error()
    assert [(trace.name, len(trace)) for trace in cl.Lab().traces] == [("my run", 2)]
    assert not shell.run_cell("%%context\n1 / 0").success


def test_ask_expands_nothing_and_keeps_the_conversation(shell, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    shell.user_ns["x"] = "expanded"
    for question in ("What's $x or {x}?", "And then?"):
        answer = run_magic(shell, f"ask --model gpt-4o --base-url {server.url} {question}")
    assert answer.text == "OK"
    assert [m["content"] for m in server.requests[-1]["messages"]] == [
        "What's $x or {x}?",
        "OK",
        "And then?",
    ]


@pytest.mark.parametrize(
    ("line", "expected"), [("%context do", "doctor"), ("%context replay --bud", "--budget")]
)
def test_tab_completes(shell, line, expected):
    assert expected in shell.complete(None, line)[1]


def test_latest_trace_excludes_other_processes(shell, log):
    subprocess.run([sys.executable, "-m", "context_lab", "import", log], check=True)
    assert len(run_magic(shell, "traces")) == 1
    with pytest.raises(UsageError, match="This kernel has no trace"):
        run_magic(shell, "show")


@pytest.mark.parametrize("name", load_commands())
def test_every_subcommand_has_help(shell, capsys, name):
    run_magic(shell, f"{name} --help")
    assert f"usage: %context {name}" in capsys.readouterr().out


def test_settings_are_accepted_as_assignments(shell, server):
    send_message(server)
    config = run_magic(
        shell, "replay keep_recent_turns=2 --tool-limits strategy=9 budget=3k"
    ).config
    assert (config.budget, config.keep_recent_turns) == (3000, 2)
    assert config.tool_limits == {"strategy": 9}


def test_terminal_shows_results_in_full(shell, server, capsys):
    send_message(server, "Order 77")
    format_plain_text = shell.display_formatter.formatters["text/plain"]
    replay = run_magic(shell, "replay")
    assert "Largest window" in format_plain_text(replay)
    assert format_plain_text([replay]) == f"[{replay!r}]"
    run_magic(shell, "show --block 0")
    assert "Order 77" in capsys.readouterr().out


def test_empty_lab_does_not_overwrite_an_export(shell):
    Path("kept.jsonl").write_text("kept")
    with pytest.raises(UsageError, match="no trace"):
        run_magic(shell, "export --db typo.duckdb --output kept.jsonl")
    assert Path("kept.jsonl").read_text() == "kept"
