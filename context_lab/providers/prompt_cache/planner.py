"""Determine the caching that a request specifies: its time to live and its breakpoints."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from context_lab.core import EMPTY_HISTORY, Block, History, Json, Window
from context_lab.providers.parts import CACHE_MARKER_KEYS, iter_objects
from context_lab.providers.prompt_cache.policies import HOUR, MINUTE, CachePolicy, get_cache_policy

# By the `ttl` of a cache marker, and by OpenAI's `prompt_cache_retention`.
TTL_SECONDS = {"5m": 5 * MINUTE, "30m": 30 * MINUTE, "1h": HOUR, "12h": 12 * HOUR}
RETENTION_SECONDS = {"in_memory": 10 * MINUTE, "in-memory": 10 * MINUTE, "24h": 24 * HOUR}
MAX_BREAKPOINTS = 4  # per request; a breakpoint marks the end of a prefix to cache


@dataclass(frozen=True, slots=True)
class CachePlan:
    """The caching that one request specifies.

    Breakpoints are identified by block hash, so that a replay can apply them to its own windows.
    """

    policy: CachePolicy
    ttl: int  # seconds
    time: float | None = None  # Unix time of the request
    model: str | None = None
    agent: str | None = None
    breakpoint_hashes: tuple[str, ...] = ()
    has_end_breakpoint: bool = False  # after the last block
    has_header_breakpoint: bool = False  # after the instructions and tools, including unseen ones
    uncached_tail_tokens: int = 0  # after the last breakpoint, according to a log's usage

    @property
    def is_caching_enabled(self) -> bool:
        return (
            not self.policy.uses_breakpoints
            or self.has_end_breakpoint
            or self.has_header_breakpoint
            or bool(self.breakpoint_hashes)
        )


class CacheBreakpoint(NamedTuple):
    """A block with a cache marker."""

    block: Block
    marker: Json


class CachePlanner:
    """Builds the plans of a trace's windows, scanning only each window's new messages."""

    def __init__(self) -> None:
        self._scanners: dict[str | None, _MarkerScanner] = defaultdict(_MarkerScanner)  # by agent

    def build_plan(self, window: Window) -> CachePlan:
        policy, body = get_cache_policy(window.model), window.call.body
        if not policy.uses_breakpoints:
            ttl = RETENTION_SECONDS.get(str(body.get("prompt_cache_retention")), policy.ttl)
            return CachePlan(policy, ttl, window.call.time, window.model, window.agent)

        options = body.get("prompt_cache_options") or body.get("cache_control")
        options = options if isinstance(options, dict) else {}
        message_breakpoints = self._scanners[window.agent].find_breakpoints(window.messages)
        breakpoints = [*_find_header_breakpoints(window), *message_breakpoints][-MAX_BREAKPOINTS:]
        markers = [options, *(marker for _, marker in breakpoints)]
        ttl = max(TTL_SECONDS.get(str(marker.get("ttl")), policy.ttl) for marker in markers)
        if policy.has_automatic_breakpoint:
            is_automatic = options.get("mode") != "explicit"
        else:
            is_automatic = bool(options)

        # Logs omit the markers, but usage with cache tokens shows that the request had some.
        cache_tokens = (window.usage.cached or 0) + (window.usage.cache_write or 0)
        is_inferred = bool(cache_tokens) and not breakpoints and not is_automatic
        tail_tokens = max(0, window.tokens - cache_tokens - window.reply_prefix_tokens)
        last_block = window.messages[-1].blocks[-1] if window.messages else None
        hashes = tuple(block.hash for block, _ in breakpoints if block is not last_block)
        return CachePlan(
            policy=policy,
            ttl=HOUR if window.usage.cache_write_1h else ttl,
            time=window.call.time,
            model=window.model,
            agent=window.agent,
            breakpoint_hashes=hashes,
            has_end_breakpoint=is_automatic or is_inferred or len(hashes) < len(breakpoints),
            has_header_breakpoint=is_inferred,
            uncached_tail_tokens=tail_tokens if is_inferred else 0,
        )


class _MarkerScanner:
    """Finds the breakpoints in successive histories, scanning only the messages that are new."""

    def __init__(self) -> None:
        self._history = EMPTY_HISTORY
        self._breakpoints: list[tuple[int, CacheBreakpoint]] = []  # each with its message's index

    def find_breakpoints(self, history: History) -> list[CacheBreakpoint]:
        """Return the last `MAX_BREAKPOINTS` breakpoints of `history`."""
        shared_count = history.common_prefix(self._history)
        self._history = history
        while self._breakpoints and self._breakpoints[-1][0] >= shared_count:
            self._breakpoints.pop()
        for index, message in enumerate(history[shared_count:], shared_count):
            for block in message.blocks:
                if (marker := _find_block_marker(message.raw, block)) is not None:
                    self._breakpoints.append((index, CacheBreakpoint(block, marker)))
        return [entry for _, entry in self._breakpoints[-MAX_BREAKPOINTS:]]


def _find_header_breakpoints(window: Window) -> list[CacheBreakpoint]:
    body, breakpoints = window.call.body, []
    tools = iter_objects(body.get("tools"))
    for block in window.header_blocks:
        if block.kind == "tool":
            marker = _get_marker(next(tools, None))
        else:
            marker = _find_block_marker(body, block)
        if marker is not None:
            breakpoints.append(CacheBreakpoint(block, marker))
    return breakpoints


def _find_block_marker(raw: Any, block: Block) -> Json | None:
    """Return the marker of the message `raw`, or else of the content part that has `block`."""
    marker = _get_marker(raw) if isinstance(raw, dict) and "role" in raw else None
    for key in block.path[:-1] if block.kind in ("text", "call", "result") else block.path:
        if marker is not None:
            break
        try:
            raw = raw[key]
        except LookupError, TypeError:
            break
        marker = _get_marker(raw)
    return marker


def _get_marker(item: Any) -> Json | None:
    if isinstance(item, dict):
        for key in CACHE_MARKER_KEYS:
            if isinstance(marker := item.get(key), dict):
                return marker
    return None
