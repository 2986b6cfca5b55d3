"""Load the shipped recording of a story, or record the story again on the embedded model."""

import gzip
from pathlib import Path
from tempfile import TemporaryDirectory

import context_lab as cl
from context_lab.teaching import Recording, dump_recording, parse_recording

RECORDINGS_DIRECTORY = Path(__file__).with_name("recordings")


def recording(story: str, *, live: bool = False) -> Recording:
    """Return the shipped recording of `story`, or with `live` a new run on the embedded model."""
    if live:
        return parse_recording(_run_story(story))
    return parse_recording(gzip.decompress(_get_path(story).read_bytes()))


def update_recording(story: str) -> None:
    """Replace the shipped recording of `story` with a new run."""
    _get_path(story).write_bytes(gzip.compress(_run_story(story).encode(), mtime=0))


def _get_path(story: str) -> Path:
    return RECORDINGS_DIRECTORY / f"{story}.json.gz"


def _run_story(story: str) -> str:
    """Return a new run as JSON, which outlives the temporary lab that records it."""
    from . import stories

    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        with cl.Lab(Path(directory) / "lab.duckdb").record() as lab:
            experiments = getattr(stories, f"record_{story}")() or {}
        return dump_recording([trace for trace in lab.traces if trace], **experiments)
