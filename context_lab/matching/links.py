"""An index of earlier calls, in which a new call looks up those that it may continue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from context_lab.core import hash_texts

MAX_CANDIDATES = 256  # the latest links that are compared for each key


def hash_key(*parts: str) -> int:
    """Return a lookup key for `parts` that fits a signed 64-bit column."""
    return int(hash_texts(*parts)[:15], 16)


class CallLink(NamedTuple):
    """The facts about a matched call that later calls are compared with."""

    trace: str
    call: str
    process: str
    label: str  # a hash of the trace name or thread id, or ""
    prefix_hash: str  # this and the next three are those of the call's final `SplitPoint`
    tail_hashes: list[str]
    reply_hash: str | None
    call_ids_hash: str
    has_failed: bool
    instructions_hash: str  # of the start of the conversation's first instructions
    summary_prefix: str  # the start of the reply, if that may be a summary
    is_side_call: bool
    user: str  # of the trace, or "" if it is anonymous


class LinkFilter(NamedTuple):
    """The links that a call may join. An empty `label` matches every label."""

    user: str | None  # None matches every user, and "" only anonymous traces
    label: str = ""
    trace: str | None = None

    def matches(self, link: CallLink) -> bool:
        if self.trace:
            return link.trace == self.trace
        return self.user in (None, link.user) and self.label in ("", link.label)


class NewLink(NamedTuple):
    """A link that has yet to be stored."""

    link: CallLink
    keys: list[int]
    continued_call: str | None


class LinkIndex:
    """The stored links that one batch of calls may look up, and those that the batch adds."""

    def __init__(self) -> None:
        self.new_links: list[NewLink] = []
        self._links_by_key: dict[int, list[CallLink]] = defaultdict(list)  # oldest first
        self._continued_calls: set[str] = set()

    def add_stored_link(self, key: int, link: CallLink, *, is_continued: bool) -> None:
        self._links_by_key[key].append(link)
        if is_continued:
            self._continued_calls.add(link.call)

    def add_new_link(self, link: CallLink, keys: Iterable[int], continued_call: str | None) -> None:
        """Index `link` under `keys`, and record that its call continues `continued_call`."""
        unique_keys = list(dict.fromkeys(keys))
        for key in unique_keys:
            self._links_by_key[key].append(link)
        if continued_call:
            self._continued_calls.add(continued_call)
        self.new_links.append(NewLink(link, unique_keys, continued_call))

    def has_key(self, key: int) -> bool:
        return key in self._links_by_key

    def is_continued(self, link: CallLink) -> bool:
        """Return whether a later step continues the call of `link`."""
        return link.call in self._continued_calls

    def find_links(self, key: int, link_filter: LinkFilter) -> Iterator[CallLink]:
        """Return the links under `key` that match `link_filter`, latest first."""
        links = self._links_by_key.get(key, ())
        return filter(link_filter.matches, reversed(links[-MAX_CANDIDATES:]))

    def drop_continued_links(self, key: int) -> None:
        """Remove the latest links under `key` that are continued, which exposes older ones."""
        links = self._links_by_key.get(key)
        while links and self.is_continued(links[-1]):
            links.pop()
