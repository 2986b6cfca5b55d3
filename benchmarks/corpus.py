"""Third-party data, read from the directory that CONTEXT_LAB_CORPUS names."""

import gzip
import json
import os
import runpy
from pathlib import Path
from typing import Any


def get_corpus_directory() -> Path:
    if not os.environ.get("CONTEXT_LAB_CORPUS"):
        raise SystemExit("Set CONTEXT_LAB_CORPUS to the folder with billing/ and transcripts/.")
    return Path(os.environ["CONTEXT_LAB_CORPUS"]).resolve()


def read_rows(name: str) -> list[dict[str, Any]]:
    """Return the rows of a JSON Lines file, such as transcripts/tau_airline.jsonl.gz."""
    with (gzip.open if name.endswith(".gz") else open)(
        get_corpus_directory() / name, "rb"
    ) as lines:
        return [json.loads(line) for line in lines if line.strip()]


def build_workload(**options: Any) -> list[dict[str, Any]]:
    """Return the requests of the synthetic trace. Options: steps (200), seed (0), scale (14)."""
    requests: list[dict[str, Any]] = runpy.run_path(
        str(get_corpus_directory().parent / "workload.py")
    )["trace"](**options)
    return requests
