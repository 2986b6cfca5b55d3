from pathlib import Path

import duckdb
import pytest

from context_lab.errors import BadInput
from tests.storage.calls import create_conversation, lock_in_subprocess


@pytest.fixture(autouse=True)
def stored_trace(lab):
    lab.add(create_conversation("clocks", 2))


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("commit; delete from _calls", "2 statements"),
        ("select 1; select 2", "2 statements"),
        ("-- only a comment", "0 statements"),
        ("commit;", "COMMIT"),
        ("delete from _calls", "DELETE"),
        ("with ids as (select 1) delete from _calls", "DELETE"),
        ("with deleted as (delete from _calls returning id) from deleted", "read-only"),
        ("create temp table t as from steps", "CREATE"),
        ("copy steps to 'out.csv'", "COPY"),
        ("copy (pivot steps on model) to 'out.csv'", "COPY"),
        ("with c as (copy steps to 'out.csv') from c", "COPY"),
        ("with c as (/* é */ COPY (from steps) to 'out.csv') pivot steps on model", "COPY"),
        ("attach 'other.duckdb'", "ATTACH"),
        ("export database 'dump'", "EXPORT"),
        ("set log_query_path = 'queries.log'", "SET"),
        ("pragma enable_profiling", "PRAGMA"),
        ("install './absent.duckdb_extension'", "INSTALL"),
        ("checkpoint", "CHECKPOINT"),
        ("call enable_logging()", "CALL"),
        ("explain analyze delete from _calls", "DELETE"),
        ("explain (analyze, format json) copy (select 1) to 'out.csv'", "COPY"),
        ("from enable_logging(storage = 'file', storage_path = 'logs')", "enable_logging"),
        ('from\u00a0main."Force_Checkpoint" /* now */ ()', "force_checkpoint"),
        ("explain analyze pivot enable_profiling() on success", "enable_profiling"),
        ("from query('with c as (copy steps to ''out.csv'') from c')", "query"),
    ],
)
def test_side_effect_is_rejected_and_no_file_changes(lab, query, cause):
    files_before = read_files()
    with pytest.raises(BadInput, match=cause):
        lab.sql(query)
    assert read_files() == files_before
    assert len(lab.sql("from steps")) == 2


@pytest.mark.parametrize(
    ("query", "row_count"),
    [
        ("select step from steps;", 2),
        ("; /* é; */ from steps -- commit;", 2),
        ("from steps;; -- done", 2),
        ("with first as (from steps where step = 0) select * from first", 1),
        ("(from steps) union all (from steps)", 4),
        ("describe segments", 4),
        ("summarize segments", 4),
        ("show segments", 4),
        ("pivot segments on segment using sum(tokens) group by step;", 2),
        ("unpivot (select step, tokens from steps) on step, tokens", 4),
        ("explain from steps", 1),
        ("explain (analyze) pivot steps on model", 1),
        ("values (1), (2), (3)", 3),
        ("from range(3), unnest([1, 2])", 6),
        ("select copy, 'checkpoint(); copy' from (select count(*) as copy from steps)", 1),
        ("select step as query from steps", 2),
        ("from steps join 'grades.csv' using (step)", 1),
    ],
)
def test_read_query_returns_rows(lab, query, row_count):
    Path("grades.csv").write_text("step,grade\n1,7\n")
    assert len(lab.sql(query)) == row_count


def test_show_tables_lists_the_views(lab):
    assert "steps" in set(lab.sql("show tables").name)


def test_named_parameters_are_bound(lab):
    assert list(lab.sql("from steps where step = $step", {"step": 1}).step) == [1]


def test_queries_are_read_only_while_another_process_locks_the_file(lab):
    with lock_in_subprocess(lab.path):
        with pytest.raises(BadInput, match="read-only"):
            lab.sql("with deleted as (delete from _windows returning step) from deleted")
        assert len(lab.sql("pivot steps on model group by step")) == 2


def test_extension_downloads_are_disabled_only_during_the_query(lab):
    query = "select current_setting('autoinstall_known_extensions')"
    with duckdb.connect(str(lab.path)) as connection:
        assert not lab.sql(query).iloc[0, 0]
        assert connection.execute(query).fetchall() == [(True,)]
