"""Write the journaled changes of the key-value store to the `_notes` table."""

import time
from collections.abc import Sequence
from typing import Any

from context_lab.storage.database import Database

_TIME_COLUMN = 5


def write_note_rows(db: Database, rows: Sequence[Sequence[Any]]) -> None:
    """Store the latest of `rows` for each key. A deleted entry remains as a tombstone."""
    if not rows:
        return
    latest_rows = {
        "\x1f".join(row[:3]): tuple(row) for row in sorted(rows, key=lambda row: row[_TIME_COLUMN])
    }
    key_expression = "concat_ws(chr(31), kind, scope, key)"
    for stored_key, stored_time in db.execute_for_values(
        f"select {key_expression}, time from _notes where {key_expression} in ?", latest_rows
    ):
        if stored_key in latest_rows and stored_time >= latest_rows[stored_key][_TIME_COLUMN]:
            del latest_rows[stored_key]
    db.execute_for_values(f"delete from _notes where {key_expression} in ?", latest_rows)
    # The clock orders writes to a snapshot and to the database file consistently.
    [(change_counter,)] = db.execute(
        "select greatest(max(changed) + 1, $1) from _notes", time.time_ns()
    )
    db.insert_rows("_notes", [(*row, change_counter) for row in latest_rows.values()])
