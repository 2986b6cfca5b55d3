"""Attribute a trace's cost to blocks and to agents, and predict the cost of a replay."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from context_lab.analysis.cache_simulation import RecordedSteps, simulate_cache
from context_lab.core import Block, Trace, Window
from context_lab.core.memoization import memoize_per_trace
from context_lab.core.pricing import Rates, sum_costs
from context_lab.core.window import UNSEEN_HASH
from context_lab.providers.prompt_cache import BlockPrefix, CacheUsage

# Represents the billed tokens that are not visible in the request.
UNSEEN_BLOCK = Block("unseen", "system", "unseen", "", 0, UNSEEN_HASH)


@dataclass(frozen=True, slots=True)
class CarriedBlock:
    """The cumulative tokens and cost of a block, which is billed at every step that sends it.

    A block that occurs twice in a window counts twice.
    """

    block: Block
    first: int  # index of the first step that sent the block
    steps: int  # number of times that the block was sent
    tokens: int  # summed over all the times that it was sent
    cost: float | None  # US dollars, at the price of the block's position in each window


class CarriedBlocks(tuple[CarriedBlock, ...]):
    """A trace's blocks in descending order of cost."""


def predict_cost(windows: Iterable[Window], recorded: RecordedSteps = None) -> float | None:
    """Return the US dollars for input and output, with the prompt cache simulated.

    The arguments are those of `cache_report`. Return None if a price is unknown.
    """
    cost = 0.0
    for _, conditions, usage in simulate_cache(windows, recorded):
        if conditions.pricing is None:
            return None
        if conditions.is_billed:
            rates = conditions.pricing.get_rates(usage.tokens)
            cost += usage.compute_cost(rates) + conditions.output_tokens * rates.output / 1e6
    return cost


def cost_by_agent(traces: Iterable[Trace]) -> dict[str | None, float | None]:
    """Return the US dollars per agent, including side calls; None if a price is unknown."""
    costs_by_agent = defaultdict(list)
    for trace in traces:
        for window in (*trace, *trace.side_calls):
            costs_by_agent[window.agent].append(window.cost)
    return {agent: sum_costs(costs) for agent, costs in costs_by_agent.items()}


@memoize_per_trace
def carried(windows: Iterable[Window]) -> CarriedBlocks:
    """Return the blocks of `windows` in descending order of their total cost.

    If a price is unknown, they are ordered by tokens.
    """
    cost_table, is_priced = _CostTable(), True
    for step, (window, conditions, usage) in enumerate(simulate_cache(windows)):
        if not conditions.is_billed:
            continue
        price_bands = []
        if conditions.pricing:
            rates = conditions.pricing.get_rates(usage.tokens)
            price_bands = _get_price_bands(window, usage, rates)
        else:
            is_priced = False
        cost_table.charge_window(step, window, price_bands)
    blocks = [
        CarriedBlock(
            totals.block,
            totals.first_step,
            totals.step_count,
            round(totals.tokens),
            totals.cost if is_priced else None,
        )
        for totals in cost_table.finalize_totals()
    ]
    blocks.sort(key=lambda block: (block.cost or 0, block.tokens), reverse=True)
    return CarriedBlocks(blocks)


class _PriceBand(NamedTuple):
    """A charge on a prefix of a window. A token's price is the sum over the bands that cover it."""

    prefix_tokens: int
    dollars_per_token: float


def _get_price_bands(window: Window, simulated: CacheUsage, rates: Rates) -> list[_PriceBand]:
    """Return the bands that price cache reads, cache writes and uncached input of `window`."""
    reported = window.usage
    if reported.input is None:
        read_tokens, written_tokens = simulated.read_tokens, simulated.written_tokens
        one_hour_tokens = written_tokens if simulated.has_one_hour_ttl else 0
    else:
        read_tokens, written_tokens = reported.cached or 0, reported.cache_write or 0
        one_hour_tokens = reported.cache_write_1h or 0
    input_price = write_price = rates.input / 1e6
    if written_tokens:
        write_cost = rates.compute_input_cost(written_tokens, 0, written_tokens, one_hour_tokens)
        write_price = write_cost / written_tokens
    return [
        _PriceBand(simulated.tokens, input_price),
        _PriceBand(read_tokens + written_tokens, write_price - input_price),
        _PriceBand(read_tokens, rates.cache_read / 1e6 - write_price),
    ]


@dataclass(slots=True)
class _BlockTotals:
    block: Block
    first_step: int
    step_count: int = 0
    tokens: float = 0
    cost: float = 0


@dataclass(slots=True)
class _PrefixCharge:
    """The charge on a block and on all the blocks before it, per counted token."""

    totals: _BlockTotals
    token_count: int  # the local count of this block alone
    step_count: int = 0
    billed_tokens: float = 0  # billed tokens per counted token, summed over the steps
    dollars: float = 0  # per counted token, summed over the steps


class _CostTable:
    """Accumulates the cost per block in time proportional to the blocks that change.

    A charge on a prefix is recorded on its last block, and is propagated to the preceding block
    when that one is removed.
    """

    def __init__(self) -> None:
        self._totals_by_hash: dict[str, _BlockTotals] = {}
        # Agents that alternate each keep their own prefix.
        self._prefixes: dict[str | None, BlockPrefix] = defaultdict(BlockPrefix)
        self._charges: dict[str | None, list[_PrefixCharge]] = defaultdict(list)

    def charge_window(self, step: int, window: Window, price_bands: list[_PriceBand]) -> None:
        prefix, charges = self._prefixes[window.agent], self._charges[window.agent]
        unchanged_count, _ = prefix.update_window(window)
        _pop_charges(charges, unchanged_count)
        for block in prefix.blocks[unchanged_count:]:
            charges.append(_PrefixCharge(self._get_totals(block, step), block.tokens))
        counted_tokens = prefix.cumulative_tokens[-1]
        visible_tokens = round((counted_tokens + window.reply_prefix_tokens) * window.ratio)
        if unseen_tokens := window.count_unseen_tokens(visible_tokens):
            totals = self._get_totals(UNSEEN_BLOCK, step)
            totals.step_count += 1
            totals.tokens += unseen_tokens
            totals.cost += sum(min(unseen_tokens, length) * price for length, price in price_bands)
        if counted_tokens and window.tokens > unseen_tokens:
            scale = (window.tokens - unseen_tokens) / counted_tokens
            charges[-1].step_count += 1
            charges[-1].billed_tokens += scale
            for length, price in price_bands:
                counted_length = min(counted_tokens, (length - unseen_tokens) / scale)
                _charge_prefix(charges, prefix.cumulative_tokens, counted_length, price * scale)

    def finalize_totals(self) -> Iterable[_BlockTotals]:
        for charges in self._charges.values():
            _pop_charges(charges, 0)
        return self._totals_by_hash.values()

    def _get_totals(self, block: Block, step: int) -> _BlockTotals:
        if block.hash not in self._totals_by_hash:
            self._totals_by_hash[block.hash] = _BlockTotals(block, step)
        return self._totals_by_hash[block.hash]


def _charge_prefix(
    charges: list[_PrefixCharge], cumulative_tokens: list[int], length: float, price: float
) -> None:
    """Charge `price` for each of the first `length` counted tokens."""
    full_block_count = bisect_right(cumulative_tokens, length) - 1
    if full_block_count > 0:
        charges[full_block_count - 1].dollars += price
    if 0 <= full_block_count < len(charges):
        partial_tokens = length - cumulative_tokens[full_block_count]
        charges[full_block_count].totals.cost += partial_tokens * price


def _pop_charges(charges: list[_PrefixCharge], retained_count: int) -> None:
    """Add the charges after the first `retained_count` to the totals of their blocks."""
    while len(charges) > retained_count:
        charge = charges.pop()
        charge.totals.step_count += charge.step_count
        charge.totals.tokens += charge.billed_tokens * charge.token_count
        charge.totals.cost += charge.dollars * charge.token_count
        if charges:
            charges[-1].step_count += charge.step_count
            charges[-1].billed_tokens += charge.billed_tokens
            charges[-1].dollars += charge.dollars
