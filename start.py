"""Create a virtual environment in .venv, then run Context Lab or its tests in it.

python3 start.py demo       or any other subcommand of context-lab
python3 start.py test       further arguments go to pytest
"""

from __future__ import annotations  # An unsupported Python must be able to run this file.

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
MINIMUM_VERSION = (3, 14)
PROBE_TIMEOUT_SECONDS = 60
# A change to one of these files requires a new install. package.json names the bundle by its hash.
INSTALL_INPUTS = ("pyproject.toml", "context_lab/views/labextension/package.json")


class Interpreter(NamedTuple):
    version: tuple[int, ...]
    executable: str  # the base interpreter, never a shim or a link inside a virtual environment


def format_version(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def read_pinned_version() -> tuple[int, ...]:
    return tuple(map(int, (ROOT / ".python-version").read_text("utf-8").split(".")))


def read_output(command: list[str]) -> str | None:
    """Return the standard output of `command`, or None if it is missing, fails or times out."""
    try:
        output = subprocess.check_output(
            command,
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=PROBE_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(output).strip()


def probe_interpreter(command: list[str], required_module: str = "sys") -> Interpreter | None:
    """Run the Python that `command` starts. Return None if it cannot import `required_module`."""
    code = (
        f"import json, sys, {required_module}; "
        "print(json.dumps([sys.version_info[:2], sys._base_executable]))"
    )
    try:
        version, executable = json.loads(read_output([*command, "-I", "-c", code]) or "")
    except ValueError:
        return None
    return Interpreter(tuple(version), executable)


def iter_candidate_commands(version: str) -> Iterator[list[str]]:
    """Yield the commands that may start Python `version`, in order of preference."""
    yield [sys.executable]
    # Search each directory: a pyenv shim that fails can precede a working interpreter on PATH.
    for directory in os.get_exec_path():
        executable = shutil.which(f"python{version}", path=directory)
        if executable:
            yield [executable]
    yield ["py", f"-{version}"]
    executable = read_output(["uv", "python", "find", "--system", "--no-project", version])
    if executable:
        yield [executable]


def find_interpreter(version: tuple[int, ...]) -> Interpreter | None:
    """Return an installed Python `version` that can create a virtual environment with pip."""
    for command in iter_candidate_commands(format_version(version)):
        interpreter = probe_interpreter(command, required_module="ensurepip")
        if interpreter and interpreter.version == version:
            return interpreter
    return None


def is_venv_relocated() -> bool:
    """Return whether VENV was created at another path, which its scripts still refer to."""
    config = (VENV / "pyvenv.cfg").read_text("utf-8")
    return any(
        line.startswith("command = ") and not line.endswith((f" {VENV}", f" {VENV.resolve()}"))
        for line in config.splitlines()
    )


def probe_venv() -> Interpreter | None:
    """Return the interpreter of VENV, or None if VENV is missing, broken or relocated."""
    if not (VENV / "pyvenv.cfg").is_file() or is_venv_relocated():
        return None
    return probe_interpreter([str(VENV_PYTHON)])


def back_up_venv() -> Path:
    """Move VENV, which may contain the user's packages or files, to a git-ignored directory."""
    backup_directory = Path(tempfile.mkdtemp(prefix=".venv-backup-", dir=ROOT))
    (backup_directory / ".gitignore").write_text("*\n", "utf-8")
    try:
        VENV.rename(backup_directory / VENV.name)
    except OSError as error:
        shutil.rmtree(backup_directory)
        sys.exit(f"Cannot replace {VENV}: {error.strerror}. Move it, then run this command again.")
    return backup_directory


def prepare_venv() -> None:
    """Ensure that VENV runs the pinned Python if that is installed, or else a supported one."""
    pinned_version = read_pinned_version()
    existing = probe_venv()
    if existing and existing.version == pinned_version:
        return
    interpreter = find_interpreter(pinned_version)
    if not interpreter and existing and existing.version >= MINIMUM_VERSION:
        return
    interpreter = interpreter or probe_interpreter([sys.executable])
    if not interpreter or interpreter.version < MINIMUM_VERSION:
        sys.exit(
            f"Context Lab needs Python {format_version(MINIMUM_VERSION)} or later, and this is "
            f"{sys.version.split()[0]}. Install Python {format_version(pinned_version)}, "
            "then run this command again."
        )
    if os.path.lexists(VENV):
        reason = f"uses Python {format_version(existing.version)}" if existing else "is unusable"
        print(
            f"{VENV} {reason}; replacing it with Python {format_version(interpreter.version)}. "
            f"The old one is in {back_up_venv()}, which you can delete.",
            file=sys.stderr,
        )
    run_setup_step(
        [interpreter.executable, "-m", "venv", "--without-pip", str(VENV)],
        f"Could not create {VENV}; see the error above.",
    )


def install_project(extras: str) -> None:
    """Install the checkout with `extras`, unless ROOT and INSTALL_INPUTS are unchanged."""
    inputs = b"".join((ROOT / name).read_bytes() for name in INSTALL_INPUTS)
    digest = hashlib.sha256(bytes(ROOT) + inputs).digest()
    stamp_file = VENV / f"installed{extras}"
    if stamp_file.exists() and stamp_file.read_bytes() == digest:
        return
    print(f"Installing into {VENV}. This takes a few minutes, once.", file=sys.stderr, flush=True)
    if not probe_interpreter([str(VENV_PYTHON)], required_module="pip"):
        run_setup_step(
            [str(VENV_PYTHON), "-m", "ensurepip", "--default-pip"],
            "Could not install pip. On Debian and Ubuntu, install the python3-venv package.",
        )
    pip = [str(VENV_PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # The newest release of a dependency may have no wheel for this system, where an older one has.
    run_setup_step(
        [*pip, "--prefer-binary", "--no-compile", "--editable", f".{extras}"],
        "The install failed; see pip's error above.",
    )
    for path in (stamp_file, VENV / "installed"):
        path.write_bytes(digest)


def run_setup_step(command: list[str], error_message: str) -> None:
    if subprocess.call(command, cwd=ROOT, stdout=subprocess.DEVNULL):
        sys.exit(error_message)


def run_module(module: str, arguments: list[str], working_directory: Path | None = None) -> int:
    # The child also receives SIGINT. Wait for it, so that it can save its state before it exits.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([str(VENV_PYTHON), "-m", module, *arguments], cwd=working_directory)


def main(arguments: list[str]) -> int:
    prepare_venv()
    if arguments[:1] == ["test"]:
        install_project("[test]")
        return run_module("pytest", arguments[1:], ROOT)
    install_project("")
    return run_module("context_lab", arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
