"""Copy the bundled notebooks to a directory where a learner can edit them."""

import os
import shutil
from pathlib import Path
from tempfile import mkdtemp

from context_lab.errors import BadInput

DEFAULT_LESSONS_DIRECTORY = "context-lab-lessons"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The notebooks are inside the package in a wheel, and beside it in a checkout.
NOTEBOOKS_DIRECTORY = (
    _PACKAGE_DIRECTORY / "notebooks"
    if (_PACKAGE_DIRECTORY / "notebooks").is_dir()
    else _PACKAGE_DIRECTORY.parent / "notebooks"
)


def lessons(folder: str | os.PathLike[str] = DEFAULT_LESSONS_DIRECTORY) -> Path:
    """Copy the quick start and the lessons to `folder`, and return its path.

    Existing notebooks and recordings are not changed. A Python support file that differs from
    this release's is replaced, after it is moved to a backup directory.
    """
    target = Path(folder).expanduser().resolve()
    try:
        relative_paths = _list_shipped_files()
        _back_up_changed_code(relative_paths, target)
        for path in relative_paths:
            if not (target / path).exists():
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                # The mode is not copied, because an installation may be read-only.
                shutil.copyfile(NOTEBOOKS_DIRECTORY / path, target / path)
    except OSError as error:
        raise BadInput(f"Cannot copy the lessons to {target}: {error.strerror or error}.") from None
    return target


def _list_shipped_files() -> list[Path]:
    files = (path for path in NOTEBOOKS_DIRECTORY.rglob("*") if path.is_file())
    return [
        path
        for path in (file.relative_to(NOTEBOOKS_DIRECTORY) for file in files)
        if not any(part.startswith(".") or part == "__pycache__" for part in path.parts)
    ]


def _back_up_changed_code(relative_paths: list[Path], target: Path) -> None:
    changed_paths = [
        path
        for path in relative_paths
        if path.suffix == ".py"
        and (target / path).exists()
        and (target / path).read_bytes() != (NOTEBOOKS_DIRECTORY / path).read_bytes()
    ]
    if changed_paths:
        backup_directory = Path(mkdtemp(prefix="course-backup-", dir=target))
        for path in changed_paths:
            (target / path).rename(backup_directory / path.name)
