"""Collect the secrets of stored traces."""

from collections.abc import Iterable
from pathlib import Path

from context_lab.core.redaction.masking import SecretMasker
from context_lab.storage.database import Database
from context_lab.storage.registry import REGISTRY
from context_lab.storage.repository import load_trace_pages

# The views' text columns whose values are ids, model names or enumerations, and never user text.
GENERATED_COLUMNS = frozenset(
    {"trace", "call", "forked_from", "kernel", "hash", "before", "after"}
    | {"api", "provider", "model", "models"}
    | {"action", "kind", "level", "reason", "role", "segment", "side", "status"}
)


def scan_stored_traces(
    masker: SecretMasker, lab_path: Path, trace_ids: Iterable[str] | None = None
) -> None:
    """Add to `masker` the secrets of the traces in `trace_ids`, or of all traces if it is None."""

    def scan_pages(db: Database) -> None:
        for page in load_trace_pages(db, trace_ids):
            page_masker = SecretMasker()  # it retains what it scans, so it lives for one page
            for stored in page:
                page_masker.scan_calls(stored.calls)
            masker.add_secrets(page_masker.secrets)

    store = REGISTRY.get_store(lab_path)
    if not store.is_empty():
        store.read_database(scan_pages)
