import json
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from benchmarks import planted
from context_lab.commands.cli import main


@pytest.fixture
def log():
    messages, tools = planted.build_conversation(0)
    Path("run.json").write_text(
        json.dumps({"model": "gpt-4o", "messages": messages, "tools": tools})
    )
    return "run.json"


@pytest.fixture
def cli(capsys):
    def run_cli(*argv):
        capsys.readouterr()
        status = main([str(argument) for argument in argv])
        return status, *capsys.readouterr()

    return run_cli


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    instance = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    instance.run_line_magic("load_ext", "context_lab")
    yield instance
    instance.run_line_magic("unload_ext", "context_lab")
    instance.restore_sys_module_state()
    InteractiveShell.clear_instance()
