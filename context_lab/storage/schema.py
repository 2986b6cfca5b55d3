"""The tables of a lab's database, and the migrations that create them."""

from pathlib import Path

# Named and append-only: a released migration is never edited. A file's format version is the number
# of migrations applied. They cover the stored calls and notes; a change to derived tables needs
# only a new RULES_VERSION.
MIGRATIONS = {
    "facts": """
        create table _texts (key varchar, text varchar using compression zstd);
        create table _values (trace varchar, n integer, json varchar using compression zstd);
        create table _calls (
            trace varchar, n integer, id varchar, progress bigint, thread varchar,
            record varchar using compression zstd);
        create table _traces (
            trace varchar, name varchar, calls integer, steps integer, forked_from varchar,
            forked_at integer, kernels varchar[], summaries varchar[], settings varchar,
            derived_under varchar, revision varchar, created bigint, changed bigint,
            stepped bigint);
        create table _notes (
            kind varchar, scope varchar, key varchar, value varchar, vector varchar, time double,
            changed bigint);
    """,
    # No table changes, but format 1 readers cannot decode a list that has a prefix.
    "list_prefixes": "select 1;",
}
FORMAT_VERSION = len(MIGRATIONS)

# Increment this with any change to counts, segments, levels, cost, matching or derived.sql. A file
# with a lower version is rebuilt from its stored calls when it is next opened.
RULES_VERSION = 3


def read_derived_sql() -> str:
    """Return the SQL that creates the derived tables and the views."""
    return Path(__file__).with_name("derived.sql").read_text("utf-8")
