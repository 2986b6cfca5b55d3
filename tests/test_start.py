"""start.py's choice of interpreter and handling of .venv, in a temporary checkout."""

import importlib.util
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stub executables are shell scripts")

REPOSITORY = Path(__file__).parents[1]
RUNNING_VERSION = sys.version_info[:2]
OTHER_VERSION = (3, 99)


def load_start(checkout):
    spec = importlib.util.spec_from_file_location("start", checkout / "start.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def pin_version(start, version):
    (start.ROOT / ".python-version").write_text(f"{start.format_version(version)}\n")


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # Never write through a virtual environment's symbolic link.
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def write_interpreter_stub(path, version, executable, condition="true"):
    """Write a script that answers the probe with `version` if the shell `condition` holds."""
    probe_output = shlex.quote(json.dumps([version, executable]))
    return write_script(path, f"{condition} && echo {probe_output}")


def list_backups(start):
    return list(start.ROOT.glob(".venv-backup-*/.venv"))


@pytest.fixture
def start(tmp_path, monkeypatch):
    """start.py in an empty checkout that pins the running Python, with two directories on PATH."""
    checkout = tmp_path / "my checkout"
    checkout.mkdir()
    shutil.copy(REPOSITORY / "start.py", checkout)
    monkeypatch.setenv("PATH", f"{tmp_path / 'shims'}{os.pathsep}{tmp_path / 'bin'}")
    module = load_start(checkout)
    pin_version(module, RUNNING_VERSION)
    return module


def test_versions_agree_with_pyproject():
    start = load_start(REPOSITORY)
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["requires-python"] == f">={start.format_version(start.MINIMUM_VERSION)}"
    assert start.read_pinned_version() >= start.MINIMUM_VERSION


@pytest.mark.parametrize(
    "shim_body",
    ["echo 'pyenv: command not found' >&2; exit 127", "echo not JSON", "echo '[[3, 9], \"old\"]'"],
    ids=["fails", "invalid output", "wrong version"],
)
def test_unusable_shim_is_skipped_for_a_later_path_entry(start, tmp_path, shim_body):
    write_script(tmp_path / "shims/python3.99", shim_body)
    assert start.find_interpreter(OTHER_VERSION) is None
    write_interpreter_stub(tmp_path / "bin/python3.99", OTHER_VERSION, "from-path")
    assert start.find_interpreter(OTHER_VERSION).executable == "from-path"


def test_interpreter_without_ensurepip_is_skipped(start, tmp_path):
    condition = 'case "$*" in *ensurepip*) false;; esac'
    stub = write_interpreter_stub(tmp_path / "bin/python3.99", OTHER_VERSION, "debian", condition)
    assert start.probe_interpreter([str(stub)])
    assert start.find_interpreter(OTHER_VERSION) is None


def test_pinned_version_is_found_through_the_py_launcher(start, tmp_path):
    write_interpreter_stub(tmp_path / "bin/py", OTHER_VERSION, "from-py", '[ "$1" = -3.99 ]')
    assert start.find_interpreter(OTHER_VERSION).executable == "from-py"


def test_pinned_version_is_found_through_uv(start, tmp_path):
    python = write_interpreter_stub(tmp_path / "managed/python", OTHER_VERSION, "from-uv")
    write_script(tmp_path / "bin/uv", f'[ "$1 $2 $5" = "python find 3.99" ] && echo "{python}"')
    assert start.find_interpreter(OTHER_VERSION).executable == "from-uv"


@pytest.mark.parametrize("pinned_version", [RUNNING_VERSION, OTHER_VERSION])
def test_venv_is_created_once_with_the_running_python(start, pinned_version):
    pin_version(start, pinned_version)
    start.prepare_venv()
    (start.VENV / "marker").touch()
    start.prepare_venv()
    assert start.probe_venv().version == RUNNING_VERSION
    assert (start.VENV / "marker").exists()
    assert not list_backups(start)


def test_unsupported_python_exits_before_changing_anything(start, monkeypatch):
    start.prepare_venv()
    pin_version(start, OTHER_VERSION)
    monkeypatch.setattr(start, "MINIMUM_VERSION", OTHER_VERSION)
    with pytest.raises(SystemExit, match=r"needs Python 3\.99 or later, and this is 3\.\d+"):
        start.prepare_venv()
    assert start.probe_venv().version == RUNNING_VERSION


@pytest.mark.parametrize(
    "damage_venv",
    [
        lambda start: write_interpreter_stub(start.VENV_PYTHON, (3, 11), "older"),
        lambda start: write_interpreter_stub(start.VENV_PYTHON, OTHER_VERSION, "not pinned"),
        lambda start: start.VENV_PYTHON.unlink(),
        lambda start: (start.VENV / "pyvenv.cfg").unlink(),
    ],
    ids=["older Python", "unpinned Python", "missing Python", "not a virtual environment"],
)
def test_stale_venv_is_replaced_and_its_files_are_preserved(start, capsys, damage_venv):
    start.prepare_venv()
    (start.VENV / "notes.txt").write_text("user data")
    damage_venv(start)
    start.prepare_venv()
    [backup] = list_backups(start)
    assert (backup / "notes.txt").read_text() == "user data"
    assert str(backup.parent) in capsys.readouterr().err
    assert start.probe_venv().version == RUNNING_VERSION


def test_venv_is_replaced_after_the_checkout_moves(start, tmp_path):
    start.prepare_venv()
    moved_start = load_start(start.ROOT.rename(tmp_path / "moved"))
    moved_start.prepare_venv()
    assert len(list_backups(moved_start)) == 1
    assert str(moved_start.VENV) in (moved_start.VENV / "bin/activate").read_text()


def test_symlinked_venv_is_used_and_a_dangling_link_is_replaced(start, tmp_path):
    target = tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", target], check=True)
    start.VENV.symlink_to(target)
    start.prepare_venv()
    assert start.VENV.is_symlink()
    shutil.rmtree(target)
    start.prepare_venv()
    assert not start.VENV.is_symlink()
    assert start.probe_venv().version == RUNNING_VERSION


def test_install_repeats_only_after_a_failure_or_a_change(start, monkeypatch, tmp_path):
    monkeypatch.setattr(start, "INSTALL_INPUTS", ("pyproject.toml",))
    pyproject, pip_log = start.ROOT / "pyproject.toml", tmp_path / "pip.log"
    pyproject.write_text("first")
    write_script(start.VENV_PYTHON, '[ "$2" != pip ]')
    with pytest.raises(SystemExit, match="The install failed"):
        start.install_project("[test]")
    write_script(start.VENV_PYTHON, f'[ "$2" != pip ] || echo "$*" >> "{pip_log}"')
    for extras in ("[test]", "[test]", ""):
        start.install_project(extras)
    pyproject.write_text("second")
    start.install_project("")
    assert [line.split()[-1] for line in pip_log.read_text().splitlines()] == [".[test]", "."]
