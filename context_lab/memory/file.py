"""The memory file: user-maintained Markdown that is read at each step."""

from pathlib import Path

from context_lab.errors import BadInput

MAX_CHARACTERS = 16_000


def read_memory_file(path: str) -> tuple[str, bool]:
    """Return the start of the file and whether it was truncated. A missing file is empty."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except FileNotFoundError:
        return "", False
    except OSError as error:
        raise BadInput(f"Cannot read the memory_file {path}: {error.strerror}.") from None
    return text[:MAX_CHARACTERS].strip(), len(text) > MAX_CHARACTERS
