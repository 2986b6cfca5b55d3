import random
from collections import Counter

import pytest

from context_lab.analysis.cost import carried, cost_by_agent
from context_lab.core import Call, Labels
from context_lab.providers import build_trace, measure
from tests.chats import SUPPORT_MESSAGES, make_assistant_message, make_chat_trace, make_user_message


def build_billed_trace(seed):
    rng, history, calls = random.Random(seed), [], []
    for step in range(25):
        history = history[rng.choice((0, 0, 0, 2)) :]
        history = [
            *history,
            make_user_message(f"{step} " + "word " * rng.randrange(900)),
            make_assistant_message("Yes"),
        ]
        request = {"model": "claude-haiku-4-5", "system": "Help.", "messages": history}
        tokens = measure(request).tokens + 5000
        read, end = sorted((rng.randrange(tokens), rng.randrange(tokens)))
        usage = {
            "input_tokens": tokens - end,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": end - read,
        }
        calls.append(
            Call("anthropic", request, {"usage": usage}, labels=Labels(agent="ab"[step % 2]))
        )
    return build_trace(calls)


def test_each_block_is_priced_by_its_position_in_every_window():
    trace, expected = build_billed_trace(1), Counter()
    for window in trace:
        read, written = window.usage.cached, window.usage.cache_write
        prices = [0.1] * read + [1.25] * written + [1.0] * (window.tokens - read - written)
        start = 0
        for block in window.blocks:
            expected[block.hash] += sum(prices[start : start + block.tokens]) / 1e6
            start += block.tokens
    rows = carried(trace)
    assert {row.block.hash: row.cost for row in rows} == pytest.approx(expected, rel=0.02, abs=6e-5)
    assert sum(row.cost for row in rows) == pytest.approx(trace.cost)
    assert (rows[0].block.segment, rows[0].steps) == ("unseen", 25)


def test_without_a_price_blocks_rank_by_tokens():
    top_row, *_ = rows = carried(make_chat_trace(SUPPORT_MESSAGES, model="ours"))
    assert (top_row.block.tool, top_row.first, top_row.steps, top_row.cost) == (
        "orders",
        1,
        4,
        None,
    )
    assert [row.tokens for row in rows] == sorted((row.tokens for row in rows), reverse=True)


def test_agent_costs_sum_to_the_trace_cost():
    trace = build_billed_trace(2)
    costs = cost_by_agent([trace])
    assert costs["b"] == pytest.approx(sum(window.cost for window in trace[1::2]))
    assert sum(costs.values()) == pytest.approx(trace.cost)
