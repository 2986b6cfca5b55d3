"""Assign a call to one of its user's traces: by name, thread id, chain id or messages."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from context_lab.core import Call, hash_texts
from context_lab.matching import link_keys
from context_lab.matching.fingerprint import Fingerprint, FingerprintBuilder, SplitPoint
from context_lab.matching.links import MAX_CANDIDATES, CallLink, LinkFilter, LinkIndex
from context_lab.matching.trace_ids import TraceIdAllocator, get_label_digest, is_grouped_by_labels

MIN_DISTINCTIVE_TOKENS = 12  # from this size, one shared message identifies a conversation
IDENTIFYING_PREFIX_LENGTH = 40  # characters by which instructions or a summary are identified


class MatchScore(NamedTuple):
    """How well a split point continues an earlier call. Fields are in order of precedence."""

    similarity: int
    has_same_prefix: bool
    has_same_reply: bool
    has_same_call_ids: bool
    has_same_label: bool
    is_same_process: bool
    is_uncontinued: bool


class TraceMatcher:
    """Assigns one batch of calls, in order, to new or stored traces.

    `load_links(keys, limit)` returns the latest `limit` continued, and as many uncontinued, stored
    links under each of `keys`.

    Attributes:
        links: The loaded links, and the new ones that the caller must store.
        summary_call_ids: The unlabeled calls that were found to be a summarizer's, by trace id.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        fingerprint_builder: FingerprintBuilder,
        allocator: TraceIdAllocator,
        load_links: Callable[[set[int], int], LinkIndex],
    ) -> None:
        unlabeled_calls = [call for call in calls if not is_grouped_by_labels(call.labels)]
        fingerprints = fingerprint_builder.build_fingerprints(unlabeled_calls)
        self._fingerprints = dict(zip(unlabeled_calls, fingerprints, strict=True))
        self._allocator = allocator
        self.summary_call_ids: dict[str, list[str]] = defaultdict(list)
        # Calls with identical histories each need an uncontinued link of their own.
        duplicate_counts = Counter(
            link_keys.get_exchange_key(fingerprint.split_points[0], fingerprint.user)
            for fingerprint in fingerprints
            if fingerprint.split_points
        )
        keys = {key for item in fingerprints for key in link_keys.iter_lookup_keys(item)}
        self.links = load_links(keys, max([MAX_CANDIDATES, *duplicate_counts.values()]))

    def assign_trace(self, call: Call, trace_id: str | None = None) -> str:
        """Return the id of the trace of `call`, which is `trace_id` if that is supplied."""
        fingerprint = self._fingerprints.get(call)
        if fingerprint is None:
            return trace_id or self._allocator.assign_id(call)
        link_filter = self._create_filter(fingerprint, trace_id)
        quoted = self._find_quoted(fingerprint, link_filter)
        parent = quoted or self._find_parent(fingerprint, link_filter)
        if call.labels.side and not (parent or link_filter.label):
            latest_key = link_keys.get_process_key("latest", fingerprint)
            parent = next(self.links.find_links(latest_key, link_filter), None)
        trace_id = link_filter.trace or (parent and parent.trace) or self._allocator.assign_id(call)
        if quoted and not call.labels.side:
            self.summary_call_ids[trace_id].append(call.id)
        is_side_call = bool(quoted or call.labels.side)
        self._add_link(fingerprint, trace_id, link_filter, parent, is_side_call=is_side_call)
        return trace_id

    def _create_filter(self, fingerprint: Fingerprint, trace_id: str | None) -> LinkFilter:
        labels = fingerprint.call.labels
        user, label = fingerprint.user, get_label_digest(labels)
        if trace_id:
            return LinkFilter(self._allocator.users.get(trace_id) or user, label, trace_id)
        if not user and not labels.forked_from:
            # A call that names no user contains a user's text if it chains to it or quotes it.
            any_user = LinkFilter(None, label)
            source = self._find_chained(fingerprint, any_user)
            source = source or self._find_quoted(fingerprint, any_user)
            if source and source.user:
                return LinkFilter(source.user, label, source.trace)
        label_key = link_keys.get_process_key("label", fingerprint, label)
        labeled = next(self.links.find_links(label_key, LinkFilter(user, label)), None)
        return LinkFilter(user, label, labeled.trace if labeled else None)

    def _find_parent(self, fingerprint: Fingerprint, link_filter: LinkFilter) -> CallLink | None:
        """Return the call that this one continues or retries."""
        if fingerprint.call.labels.forked_from and not link_filter.trace:
            return None
        retry_key = link_keys.get_process_key("retry", fingerprint, fingerprint.end.prefix_hash)
        for link in self.links.find_links(retry_key, link_filter):
            if not self.links.is_continued(link):
                return link
        if fingerprint.scope.chain_id:
            return self._find_chained(fingerprint, link_filter)
        for point in fingerprint.split_points:
            if best := self._find_best_link(fingerprint, point, link_filter):
                if best.prefix_hash == point.prefix_hash:
                    return best
                trace_filter = link_filter._replace(trace=best.trace)
                return self._find_summarizer(fingerprint, trace_filter) or best
        return self._find_summarizer(fingerprint, link_filter)

    def _find_chained(self, fingerprint: Fingerprint, link_filter: LinkFilter) -> CallLink | None:
        """Return the call that has this one's chain id, preferring one of the same user."""
        if not (chain_id := fingerprint.scope.chain_id):
            return None
        links = self.links.find_links(link_keys.get_chain_key(chain_id), link_filter)
        return max(links, key=lambda link: link.user == fingerprint.user, default=None)

    def _find_best_link(
        self, fingerprint: Fingerprint, point: SplitPoint, link_filter: LinkFilter
    ) -> CallLink | None:
        # A branch still finds a dropped link under the other keys of `point`.
        self.links.drop_continued_links(link_keys.get_exchange_key(point, fingerprint.user))
        best_link, best_score = None, None
        for key in link_keys.list_split_point_keys(point, fingerprint.user):
            for link in self.links.find_links(key, link_filter):
                score = _score_link(
                    point,
                    link,
                    has_same_label=link.label == link_filter.label,
                    is_same_process=link.process == fingerprint.process,
                    is_uncontinued=not self.links.is_continued(link),
                )
                if score and (best_score is None or score > best_score):
                    best_link, best_score = link, score
                    if all(score):
                        return best_link
        return best_link

    def _find_quoted(self, fingerprint: Fingerprint, link_filter: LinkFilter) -> CallLink | None:
        """Return a call of the conversation that this call quotes to a summarizer."""
        if fingerprint.scope.chain_id and not link_filter.trace:
            return None
        quote_counts: Counter[str] = Counter()
        links_by_trace: dict[str, CallLink] = {}
        for key in filter(self.links.has_key, fingerprint.quoted_phrase_keys):
            links = self.links.find_links(key, link_filter)
            local_links = [link for link in links if link.process == fingerprint.process]
            quote_counts.update({link.trace for link in local_links})
            links_by_trace |= {
                link.trace: link for link in local_links if len(link.tail_hashes) > 1
            }
        if not links_by_trace:
            return None
        recency = {new.link.trace: index for index, new in enumerate(self.links.new_links)}

        def get_rank(link: CallLink) -> tuple[int, bool, int, str]:
            return quote_counts[link.trace], not link.user, recency.get(link.trace, -1), link.trace

        best = max(links_by_trace.values(), key=get_rank)
        return best if quote_counts[best.trace] > 1 else None

    def _find_summarizer(
        self, fingerprint: Fingerprint, link_filter: LinkFilter
    ) -> CallLink | None:
        """Return the call whose reply this one sends in place of the earlier messages."""
        summary_key = link_keys.get_process_key("summary", fingerprint)
        for link in self.links.find_links(summary_key, link_filter):
            is_related = (
                link.is_side_call
                or link_filter.trace
                or link.instructions_hash == _hash_instructions(fingerprint)
            )
            if (
                is_related
                and not self.links.is_continued(link)
                and _uses_summary(fingerprint, link)
            ):
                if not link.is_side_call:
                    self.summary_call_ids[link.trace].append(link.call)
                return link
        return None

    def _add_link(
        self,
        fingerprint: Fingerprint,
        trace_id: str,
        link_filter: LinkFilter,
        parent: CallLink | None,
        *,
        is_side_call: bool,
    ) -> None:
        call, end = fingerprint.call, fingerprint.end
        may_be_summary = is_side_call or (parent and fingerprint.requests_summary)
        summary = fingerprint.reply_text if may_be_summary else ""
        link = CallLink(
            trace=trace_id,
            call=call.id,
            process=fingerprint.process,
            label=link_filter.label,
            prefix_hash=end.prefix_hash,
            tail_hashes=end.tail_hashes,
            reply_hash=end.reply_hash,
            call_ids_hash=end.call_ids_hash,
            has_failed=call.outcome != "ok",
            instructions_hash=parent.instructions_hash
            if parent
            else _hash_instructions(fingerprint),
            summary_prefix=summary[:IDENTIFYING_PREFIX_LENGTH],
            is_side_call=is_side_call,
            user=link_filter.user or "",
        )
        continued_call = parent.call if parent and not is_side_call else None
        self.links.add_new_link(link, link_keys.iter_index_keys(fingerprint, link), continued_call)


def _hash_instructions(fingerprint: Fingerprint) -> str:
    return hash_texts(fingerprint.instructions[:IDENTIFYING_PREFIX_LENGTH])[:8]


def _score_link(
    point: SplitPoint,
    link: CallLink,
    *,
    has_same_label: bool,
    is_same_process: bool,
    is_uncontinued: bool,
) -> MatchScore | None:
    """Return how well `point` continues the call of `link`, or None if it does not."""
    has_same_prefix = point.prefix_hash == link.prefix_hash
    has_same_reply = point.reply_hash is not None and point.reply_hash == link.reply_hash
    shared_count = 0
    for new, old in zip(reversed(point.tail_hashes), reversed(link.tail_hashes), strict=False):
        if new != old:
            break
        shared_count += 1
    if point.reply_hash is None:
        is_match = has_same_prefix and is_same_process and is_uncontinued
    elif has_same_reply:
        # A caller may rewrite the question that it sent, so a long reply is sufficient.
        is_reply_sufficient = not point.tail_hashes or point.reply_tokens >= MIN_DISTINCTIVE_TOKENS
        is_match = (
            has_same_prefix
            or ((is_same_process or is_uncontinued) and shared_count > 0)
            or (is_same_process and is_uncontinued and is_reply_sufficient)
        )
    else:
        min_shared_count = 1 if point.last_message_tokens >= MIN_DISTINCTIVE_TOKENS else 2
        is_match = is_same_process and (has_same_prefix or shared_count >= min_shared_count)
    if not is_match:
        return None
    return MatchScore(
        similarity=shared_count + has_same_prefix + 2 * has_same_reply,
        has_same_prefix=has_same_prefix,
        has_same_reply=has_same_reply,
        has_same_call_ids=point.call_ids_hash == link.call_ids_hash,
        has_same_label=has_same_label,
        is_same_process=is_same_process,
        is_uncontinued=is_uncontinued,
    )


def _uses_summary(fingerprint: Fingerprint, link: CallLink) -> bool:
    """Return whether the call has the summary of `link`, other than as the reply to its request."""
    if not any(link.summary_prefix in text for text in fingerprint.list_opening_texts()):
        return False
    points = fingerprint.split_points
    if not link.is_side_call and points and points[0].reply_hash == link.reply_hash:
        return False
    return not (link.tail_hashes and fingerprint.has_message(link.tail_hashes[-1]))
