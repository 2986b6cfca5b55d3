"""A step costs what it adds to the history. The tests count operations, not time."""

from collections import Counter
from contextlib import suppress

import pytest

import context_lab as cl
from context_lab.compaction import HistoryCompactor, budget_enforcement, step
from context_lab.core import LinkedSequence
from context_lab.providers import WindowBuilder
from tests.compaction.histories import APIS, build_request, generate_events, generate_tool_rounds


def build_windows(events, config, api="openai-chat"):
    """Return a builder, and a window for each prefix of `events`. The windows share nodes."""
    builder = WindowBuilder(config)
    ends = range(1, len(events) + 1)
    return builder, [builder.measure(build_request(events[:end], api), api) for end in ends]


@pytest.fixture
def operations(monkeypatch):
    """Count the nodes that are created or visited, and the items that a strategy receives."""
    counts = Counter()
    append, iterate = LinkedSequence.append, LinkedSequence.__reversed__
    group_into_rounds = budget_enforcement.group_into_rounds

    def count_append(sequence, item):
        counts["created"] += 1
        return append(sequence, item)

    def count_visits(sequence):
        for item in iterate(sequence):
            counts["visited"] += 1
            yield item

    def count_items(items, pinned_indexes):
        counts["scanned"] += len(items)
        return group_into_rounds(items, pinned_indexes)

    monkeypatch.setattr(LinkedSequence, "append", count_append)
    monkeypatch.setattr(LinkedSequence, "__reversed__", count_visits)
    monkeypatch.setattr(budget_enforcement, "group_into_rounds", count_items)
    return counts


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": "truncate"},
        {"strategy": "sliding_window"},
        {"strategy": "prune_tools"},
        {"strategy": "non_destructive"},
        {"strategy": "truncate", "pinned": "page_3_id", "tool_limits": {"read": 500}},
        {"budget": 1_000_000, "clear_tools_at": 1},
        {"budget": 10},
    ],
    ids=str,
)
def test_late_steps_cost_no_more_than_earlier_ones(settings, operations):
    config = cl.Config(**{"budget": 4000, **settings})
    builder, windows = build_windows(generate_tool_rounds(360, size=50), config)
    compactor, totals = HistoryCompactor(config), []
    for start in range(0, 360, 120):
        operations.clear()
        for window in windows[start : start + 120]:
            with suppress(cl.WontFit):
                compactor.compact(window, builder)
        totals.append(operations.total())
    assert 0 < totals[2] <= 1.25 * totals[1]


def test_prune_tools_does_not_rescan_cleared_outputs(operations):
    config = cl.Config(budget=8000, strategy="prune_tools")
    builder, windows = build_windows(generate_tool_rounds(400, size=100), config)
    compactor = HistoryCompactor(config)
    results = [compactor.compact(window, builder) for window in windows]
    compaction_count = sum(result.compacted for result in results)
    assert compaction_count > 200 and len(results[-1].after.messages) > 300
    assert operations["scanned"] < 50 * compaction_count


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("budget", [1500, 6000])
def test_incremental_pruning_equals_pruning_the_full_window(api, budget, monkeypatch):
    config = cl.Config(budget=budget, strategy="prune_tools", deduplicate=False)
    builder, windows = build_windows(generate_events(3, 40, dangling=True, size=60), config, api)

    def compact_all():
        compactor = HistoryCompactor(config)
        results = [compactor.compact(window, builder) for window in windows]
        return [(result.request, result.changes) for result in results]

    incremental = compact_all()
    monkeypatch.setattr(step, "prune_suffix", lambda *arguments: None)
    assert incremental == compact_all()


def test_a_window_extends_the_nodes_of_the_previous_one():
    config = cl.Config(budget=3000, strategy="truncate")
    builder, windows = build_windows(generate_tool_rounds(40), config)
    compactor, previous = HistoryCompactor(config), None
    for window in windows:
        result = compactor.compact(window, builder)
        if not compactor.state.is_compacted:
            assert result.after is window
        elif not result.compacted:
            assert result.after.messages[: len(previous.messages)] is previous.messages
        previous = result.after
    assert compactor.state.is_compacted
