import duckdb
import pytest

from context_lab.core import Call
from context_lab.errors import BadInput
from context_lab.lab import Lab
from context_lab.storage.columns import VIEW_DESCRIPTIONS
from tests.chats import SUPPORT_MESSAGES, make_user_message
from tests.storage.calls import create_call, create_conversation

TOOLS = [{"type": "function", "function": {"name": "orders", "description": "List them. " * 40}}]


def assert_sql_agrees(lab):
    windows = sorted(
        (window for trace in lab.traces for window in trace),
        key=lambda window: (window.trace, window.step),
    )
    with duckdb.connect(str(lab.path)) as db:
        columns = "trace, step, call, parent, status, level, cost, tokens"
        columns += ", counted_tokens, reported_tokens"
        assert db.sql(f"select {columns} from steps order by all").fetchall() == [
            (
                window.trace,
                window.step,
                window.call.id,
                window.parent,
                window.status,
                window.level,
                window.cost,
                window.tokens,
                window.counted_tokens,
                window.reported_tokens,
            )
            for window in windows
        ]
        assert sorted(db.sql("from segments").fetchall()) == sorted(
            (window.trace, window.step, *segment)
            for window in windows
            for segment in window.segments.items()
        )
        assert db.sql("from blocks").fetchall() == [
            (
                window.trace,
                window.step,
                position,
                block.hash,
                block.segment,
                block.role,
                block.tool,
                block.tokens,
                block.text,
                block.kind,
            )
            for window in windows
            for position, block in enumerate(window.blocks)
        ]
        assert db.sql("select text from replies where step is not null").fetchall() == [
            (block.text,)
            for window in windows
            for message in window.reply
            for block in message.blocks
        ]
        assert db.sql("select trace, steps, tokens, cost from traces").fetchall() == [
            (trace.id, len(trace), trace.tokens, pytest.approx(trace.cost)) for trace in lab.traces
        ]


@pytest.mark.parametrize("reported_tokens", [None, 30, 163, 59_000])
def test_the_views_agree_with_python_as_a_trace_grows(lab, reported_tokens):
    for end in (2, 4, 6):
        usage = reported_tokens and {"prompt_tokens": reported_tokens + end, "completion_tokens": 3}
        lab.add([create_call(SUPPORT_MESSAGES[:end], outcome="error", tools=TOOLS)])
        lab.add(
            [create_call(SUPPORT_MESSAGES[:end], SUPPORT_MESSAGES[end], tools=TOOLS, usage=usage)]
        )
        if end == 4:
            lab._store.clear_caches()  # as when another process continues the trace
    assert len(lab.traces[0]) == 3
    assert_sql_agrees(lab)


def test_the_views_agree_with_python_for_odd_requests(lab):
    requests = [
        {"messages": []},
        {"messages": ["Invalid"]},
        {"system": "Only this", "messages": []},
    ]
    lab.add(Call("anthropic", {"model": "claude-haiku-4-5", **request}) for request in requests)
    assert_sql_agrees(lab)


def test_the_views_agree_with_python_on_real_logs(lab, corpus):
    for name in ("claude_code", "codex/rollout-compaction.jsonl", "har", "anthropic"):
        lab.load(corpus / "transcripts" / "formats" / name)
    assert_sql_agrees(lab)


def test_a_trace_retains_its_settings_until_a_lab_overrides_them():
    Lab(budget=20).add(create_conversation("a", 1))
    for lab, level in ((Lab(), "overflow"), (Lab(budget=900), "normal"), (Lab(), "overflow")):
        assert lab.traces[0][0].level == lab.sql("from steps").level[0] == level


def test_summaries_are_the_latest_traces(lab):
    traces = lab.add(
        [*create_conversation("a", 1), *create_conversation("b", 2), *create_conversation("c", 3)]
    )
    listed = [
        (summary.trace, summary.steps, summary.tokens) for summary in lab.traces.list_summaries(2)
    ]
    assert listed == [(trace.id, len(trace), trace.tokens) for trace in traces[1:]]


def test_every_view_and_column_is_described(lab):
    lab.add(create_conversation("a", 1))
    lab.forget(text="nothing that is there")  # which copies the file
    described = lab.sql("select table_name, comment from duckdb_columns() where not internal")
    views = described[described.table_name.isin(VIEW_DESCRIPTIONS)]
    assert set(views.table_name) == set(VIEW_DESCRIPTIONS)
    assert views.comment.notna().all()


def test_parameters_stay_text(lab):
    text = "'; drop table _calls; --"
    lab.add([create_call([make_user_message(text)])])
    assert len(lab.sql("from blocks where text = ?", [text])) == 1


@pytest.mark.parametrize("query", ["from stepz", "selec", "", "delete from _calls"])
def test_an_invalid_query_raises_a_one_line_error_and_changes_nothing(lab, query):
    lab.add(create_conversation("a", 1))
    with pytest.raises(BadInput) as raised:
        lab.sql(query)
    assert "\n" not in str(raised.value)
    assert len(lab.sql("from _calls")) == 1
