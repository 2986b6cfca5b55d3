"""The keys under which a call's link is indexed, and those that matching a call looks up."""

from collections.abc import Iterator

from context_lab.matching.fingerprint import Fingerprint, SplitPoint
from context_lab.matching.links import CallLink, hash_key
from context_lab.matching.trace_ids import get_label_digest
from context_lab.providers.apis import APIS

MIN_SUMMARY_LENGTH = 12  # characters


def get_process_key(kind: str, fingerprint: Fingerprint, *parts: str) -> int:
    """Return a key that only the calls of the same process and user share."""
    return hash_key(kind, fingerprint.process, fingerprint.user, *parts)


def get_chain_key(chain_id: str) -> int:
    return hash_key("response", chain_id)


def get_exchange_key(point: SplitPoint, user: str) -> int:
    """Return the key of the calls whose request and reply both equal those at `point`."""
    return hash_key("exchange", user, point.prefix_hash, point.reply_hash or "")


def list_split_point_keys(point: SplitPoint, user: str) -> list[int]:
    """Return the keys of `point`, most specific first, so that a search can stop early."""
    keys = []
    if point.tail_hashes and point.reply_hash:
        keys.append(get_exchange_key(point, user))
    if point.tail_hashes:
        keys.append(hash_key("prefix", user, point.prefix_hash))
        keys.append(hash_key("last", user, point.tail_hashes[-1]))
    if point.reply_hash:
        keys.append(hash_key("reply", user, point.reply_hash))
    return keys


def iter_index_keys(fingerprint: Fingerprint, link: CallLink) -> Iterator[int]:
    """Yield the keys under which later calls find `link`.

    They have the user of the trace, which an anonymous call may inherit. Only the keys of phrases
    and chain ids omit it.
    """
    call = fingerprint.call
    if link.label:
        yield hash_key("label", link.process, link.user, link.label)
    if len(link.summary_prefix) >= MIN_SUMMARY_LENGTH:
        yield hash_key("summary", link.process, link.user)
    if link.has_failed:
        yield hash_key("retry", link.process, link.user, link.prefix_hash)
    if link.is_side_call or (call.labels.forked_from and not link.label):
        return
    yield hash_key("latest", link.process, link.user)
    yield from list_split_point_keys(fingerprint.end, link.user)
    yield from fingerprint.iter_phrase_keys()
    response = call.response if isinstance(call.response, dict) else None
    yield from map(get_chain_key, APIS[call.api].get_continuation_ids(call.body, response))


def iter_lookup_keys(fingerprint: Fingerprint) -> Iterator[int]:
    """Yield every key that matching the call of `fingerprint` may look up."""
    yield get_process_key("label", fingerprint, get_label_digest(fingerprint.call.labels))
    yield get_process_key("retry", fingerprint, fingerprint.end.prefix_hash)
    yield get_process_key("summary", fingerprint)
    if fingerprint.call.labels.side:
        yield get_process_key("latest", fingerprint)
    if fingerprint.scope.chain_id:
        yield get_chain_key(fingerprint.scope.chain_id)
    yield from fingerprint.quoted_phrase_keys
    for point in fingerprint.split_points:
        yield from list_split_point_keys(point, fingerprint.user)
