"""Persistence of calls: an append-only journal per process, and one DuckDB file."""

from context_lab.matching.trace_ids import get_trace_id
from context_lab.storage.key_value import KeyValueEntry, KeyValueStore

__all__ = ["KeyValueEntry", "KeyValueStore", "get_trace_id"]
