"""Simulate a provider's prompt cache, one window at a time."""

from bisect import bisect_left
from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from context_lab.core import Block, Window
from context_lab.core.pricing import Rates
from context_lab.providers.prompt_cache.planner import CachePlan
from context_lab.providers.prompt_cache.policies import HOUR, CachePolicy
from context_lab.providers.prompt_cache.prefix import BlockPrefix


class CacheUsage(NamedTuple):
    """The cache reads and writes of one window, in billed tokens.

    Attributes:
        shared_prefix_tokens: The prefix shared with an earlier window, even if it has expired.
        cacheable_tokens: The prefix that is in the cache after the request.
        bills_writes: Whether the provider reports and bills cache writes.
        is_expired: Whether a longer prefix would have been read, had it not expired.
        old_block: The first block of the previous window that this one lacks.
        new_block: The block at the position of `old_block`.
    """

    tokens: int
    shared_prefix_tokens: int = 0
    read_tokens: int = 0
    cacheable_tokens: int = 0
    bills_writes: bool = False
    has_one_hour_ttl: bool = False
    is_expired: bool = False
    old_block: Block | None = None
    new_block: Block | None = None

    @property
    def written_tokens(self) -> int:
        return max(0, self.cacheable_tokens - self.read_tokens) if self.bills_writes else 0

    def compute_cost(self, rates: Rates) -> float:
        """Return the input cost in US dollars."""
        written = self.written_tokens
        written_for_one_hour = written if self.has_one_hour_ttl else 0
        return rates.compute_input_cost(
            self.tokens, self.read_tokens, written, written_for_one_hour
        )


@dataclass(slots=True)
class CacheEntry:
    """When a cached prefix expires, and how its local token counts convert to billed tokens."""

    expiry_time: float = inf  # Unix time
    unseen_tokens: int = 0  # billed tokens that are not visible in the request
    scale: float = 1.0  # billed tokens per counted token

    def to_billed_tokens(self, counted_tokens: float) -> int:
        return self.unseen_tokens + round(counted_tokens * self.scale)


@dataclass(slots=True)
class PrefixNode:
    """A node in the trie of sent prefixes. Children are keyed by block hash and tokens."""

    last_use: CacheEntry | None = None  # of the latest request that started with this prefix
    breakpoint_entry: CacheEntry | None = None  # set if a breakpoint cached this prefix
    children: dict[tuple[str, int], PrefixNode] = field(default_factory=dict)


@dataclass(slots=True)
class PrefixTrie:
    """The prefixes that have been sent to one model."""

    root: PrefixNode = field(default_factory=PrefixNode)
    max_expiry_time: float = -inf  # no breakpoint entry expires later


class PromptCache:
    """The prompt caches of the models in one trace.

    Simulating a request visits only the blocks that differ from the agent's previous request.
    """

    def __init__(self) -> None:
        self._tries: dict[str | None, PrefixTrie] = defaultdict(PrefixTrie)  # by model
        self._cursors: dict[tuple[str | None, str | None], _TrieCursor] = {}  # by agent and model

    def simulate_request(
        self, window: Window, plan: CachePlan, *, ignore_expiry: bool = False
    ) -> CacheUsage:
        """Read and write the cache as the provider would for `window`."""
        key = plan.agent, plan.model
        if (cursor := self._cursors.get(key)) is None:
            cursor = self._cursors[key] = _TrieCursor(self._tries[plan.model])
        now = -inf if ignore_expiry or plan.time is None else plan.time
        return cursor.simulate_request(window, plan, now)


class _TrieCursor:
    """The path through a trie of one agent's latest window.

    The nodes on the path share one `last_use` entry, so one assignment refreshes them all.
    """

    def __init__(self, trie: PrefixTrie) -> None:
        self._trie = trie
        self._nodes = [trie.root]
        self._prefix = BlockPrefix()
        self._last_use = CacheEntry()
        self._depth_by_hash: dict[str, int] = {}

    def simulate_request(self, window: Window, plan: CachePlan, now: float) -> CacheUsage:
        unchanged_count, removed_blocks = self._prefix.update_window(window)
        known_depth, previous_use = self._update_path(unchanged_count)
        blocks, cumulative_tokens = self._prefix.blocks, self._prefix.cumulative_tokens
        tokens, entry = window.tokens, _create_entry(window, plan, cumulative_tokens[-1])

        old_block = removed_blocks[0] if removed_blocks else None
        new_block = blocks[unchanged_count] if old_block and unchanged_count < len(blocks) else None
        known_tokens: float = cumulative_tokens[known_depth]
        if old_block and new_block and known_depth == unchanged_count:
            known_tokens += _estimate_common_tokens(old_block, new_block)
        shared_tokens = 0
        if previous_use:
            shared_tokens = min(tokens, previous_use.to_billed_tokens(known_tokens))

        if plan.policy.uses_breakpoints:
            depths = self._get_breakpoint_depths(plan)
            read_tokens, is_expired = self._read_breakpoints(plan, depths, known_depth, entry, now)
            cacheable_tokens = self._write_breakpoints(plan, depths, entry)
        else:
            is_expired = previous_use is not None and previous_use.expiry_time < now
            read_tokens, cacheable_tokens = 0 if is_expired else shared_tokens, tokens

        self._last_use.expiry_time = entry.expiry_time
        self._last_use.unseen_tokens, self._last_use.scale = entry.unseen_tokens, entry.scale
        return CacheUsage(
            tokens=tokens,
            shared_prefix_tokens=shared_tokens,
            read_tokens=_round_down(min(read_tokens, cacheable_tokens, tokens - 1), plan.policy),
            cacheable_tokens=_round_down(min(cacheable_tokens, tokens), plan.policy),
            bills_writes=plan.policy.uses_breakpoints,
            has_one_hour_ttl=plan.ttl == HOUR,
            is_expired=is_expired,
            old_block=old_block,
            new_block=new_block,
        )

    def _update_path(self, unchanged_count: int) -> tuple[int, CacheEntry | None]:
        """Extend the path with the new blocks; return the longest seen prefix's depth and entry."""
        nodes, last_use = self._nodes, self._last_use
        if len(nodes) > unchanged_count + 1:
            final_use = copy(last_use)  # nodes that leave the path are no longer refreshed
            for node in nodes[unchanged_count + 1 :]:
                if node.last_use is last_use:
                    node.last_use = final_use
            del nodes[unchanged_count + 1 :]
        known_depth, previous_use = unchanged_count, last_use if nodes[0].last_use else None
        nodes[0].last_use = last_use
        for depth, block in enumerate(self._prefix.blocks[unchanged_count:], unchanged_count + 1):
            node = nodes[-1].children.setdefault((block.hash, block.tokens), PrefixNode())
            if node.last_use:
                known_depth, previous_use = depth, node.last_use
            node.last_use = last_use
            nodes.append(node)
            self._depth_by_hash[block.hash] = depth
        return known_depth, previous_use

    def _get_breakpoint_depths(self, plan: CachePlan) -> list[int]:
        blocks, depths = self._prefix.blocks, []
        for block_hash in plan.breakpoint_hashes:
            depth = self._depth_by_hash.get(block_hash, 0)
            if 0 < depth <= len(blocks) and blocks[depth - 1].hash == block_hash:
                depths.append(depth)
        if plan.has_header_breakpoint:
            depths.append(bisect_left(blocks, True, key=lambda block: block.role != "system"))
        if plan.has_end_breakpoint:
            depths.append(len(blocks))
        return depths

    def _read_breakpoints(
        self,
        plan: CachePlan,
        depths: list[int],
        known_depth: int,
        request_entry: CacheEntry,
        now: float,
    ) -> tuple[int, bool]:
        """Refresh the entries that hit. Return the tokens read, and whether more had expired."""
        lookback = plan.policy.lookback_blocks
        read_tokens = expired_tokens = 0
        for breakpoint_depth in depths:
            min_depth = max(breakpoint_depth - lookback, 0) if lookback else 0
            for depth in range(min(breakpoint_depth, known_depth), min_depth - 1, -1):
                if (entry := self._nodes[depth].breakpoint_entry) is None:
                    continue
                tokens = entry.to_billed_tokens(self._prefix.cumulative_tokens[depth])
                if entry.expiry_time >= now:
                    entry.expiry_time = request_entry.expiry_time
                    read_tokens = max(read_tokens, tokens)
                    break
                expired_tokens = max(expired_tokens, tokens)
                if self._trie.max_expiry_time < now:
                    break  # the shorter prefixes have expired too
        return read_tokens, expired_tokens > read_tokens

    def _write_breakpoints(
        self, plan: CachePlan, depths: list[int], request_entry: CacheEntry
    ) -> int:
        """Store an entry at each breakpoint. Return the tokens of the longest cached prefix."""
        cacheable_tokens = 0
        for depth in depths:
            entry = copy(request_entry)
            if depth == len(self._prefix.blocks):
                entry.unseen_tokens -= plan.uncached_tail_tokens
            tokens = entry.to_billed_tokens(self._prefix.cumulative_tokens[depth])
            if tokens >= plan.policy.min_tokens:
                self._nodes[depth].breakpoint_entry = entry
                cacheable_tokens = max(cacheable_tokens, tokens)
        self._trie.max_expiry_time = max(self._trie.max_expiry_time, request_entry.expiry_time)
        return cacheable_tokens


def _create_entry(window: Window, plan: CachePlan, block_tokens: int) -> CacheEntry:
    expiry_time = inf if plan.time is None else plan.time + plan.ttl
    counted_tokens = block_tokens + window.reply_prefix_tokens
    unseen_tokens = window.count_unseen_tokens(round(counted_tokens * window.ratio))
    scale = (window.tokens - unseen_tokens) / counted_tokens if counted_tokens else 1.0
    return CacheEntry(expiry_time, unseen_tokens, scale)


def _round_down(tokens: int, policy: CachePolicy) -> int:
    """Return the part of a prefix of `tokens` that `policy` can cache."""
    return tokens - tokens % policy.granularity if tokens >= policy.min_tokens else 0


def get_common_prefix_length(first: str, second: str) -> int:
    """Return the number of leading characters that are equal in both texts."""
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect_left(lengths, True, key=lambda length: not first.startswith(second[:length]))


def _estimate_common_tokens(old: Block, new: Block) -> float:
    """Estimate the unchanged leading tokens of an edited block, in proportion to its text."""
    if (old.role, old.kind, old.tool) != (new.role, new.kind, new.tool) or not new.text:
        return 0
    common_length = get_common_prefix_length(old.text, new.text)
    return min(old.tokens, new.tokens * common_length / len(new.text))
