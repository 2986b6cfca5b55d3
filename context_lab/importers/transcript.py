"""Splits a message list into calls: one per reply, and one if the list ends unanswered."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from context_lab.core import Call, Json, Labels, LinkedSequence, hash_texts
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.reply_metadata import NO_METADATA, ReplyMetadata
from context_lab.importers.normalize.values import hash_json
from context_lab.importers.validation import (
    filter_valid_messages,
    report_unpaired_tools,
    validate_request_fields,
)
from context_lab.providers.api import Api

MAX_MESSAGES = 100_000
_KNOWN_ROLES = {"system", "user", "assistant", "tool"}


@dataclass(frozen=True)
class Transcript:
    """A conversation logged as one message list, with the fields common to its requests.

    `reply_metadata` is keyed by the `id()` of an item of `messages`.
    """

    api: Api
    request_fields: Json
    messages: list[Json]
    reply_metadata: Mapping[int, ReplyMetadata] = field(default_factory=dict)
    labels: Labels = field(default_factory=Labels)


def split_transcript(context: ImportContext, transcript: Transcript) -> Iterator[Call]:
    """Yield the calls of `transcript`. Each request shares the messages of the previous one."""
    if len(transcript.messages) > MAX_MESSAGES:
        context.report_problem(f"skipped a list of over {MAX_MESSAGES:,} messages, the limit")
        return
    api, all_metadata = transcript.api, transcript.reply_metadata.values()
    fields = validate_request_fields(context, api, transcript.request_fields)
    messages = filter_valid_messages(context, api, transcript.messages)
    report_unpaired_tools(context, api, messages)
    roles = list(map(api.get_role, messages))
    for role in sorted(set(roles) - _KNOWN_ROLES):
        problem = f"a message has the unknown role {role[:40]!r}; it is kept as logged"
        context.report_problem(problem)

    reply_ranges = list(_find_reply_ranges(api, roles))
    initial_hash = hash_json(fields.hash, transcript.labels.trace)
    prefix_hashes = list(accumulate(map(hash_json, messages), hash_texts, initial=initial_hash))
    request_hashes = [prefix_hashes[start] for start, _ in reply_ranges]
    thread = _assign_thread_id(context, prefix_hashes, request_hashes)
    has_usage = any(metadata.usage for metadata in all_metadata)
    labels = transcript.labels.replace(thread=thread, source=context.source, partial=has_usage)

    model = next((metadata.model for metadata in all_metadata if metadata.model), None)
    history: LinkedSequence[Json] = LinkedSequence()
    for start, end in reply_ranges:
        history, reply = history.extend(messages[len(history) : start]), messages[start:end]
        metadata = NO_METADATA
        if reply:
            metadata = transcript.reply_metadata.get(id(reply[-1]), NO_METADATA)
        model = metadata.model or fields.valid.get("model") or model
        request_fields = fields.valid | {"model": model} if model else fields.valid
        yield Call(
            api.name,
            api.replace_messages(request_fields, history),
            api.build_response(reply, model, metadata.usage) if reply else None,
            id=hash_texts(thread, prefix_hashes[start]),
            time=metadata.time,
            outcome="ok" if reply else "unanswered",
            labels=labels,
        )


def _find_reply_ranges(api: Api, roles: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the start and end index of each reply, and an empty range for a missing last reply."""
    start = 0
    while start < len(roles):
        end = start + 1
        if roles[start] == "assistant":
            while api.has_multi_item_replies and end < len(roles) and roles[end] == "assistant":
                end += 1
            yield start, end
        start = end
    if roles and roles[-1] != "assistant":
        yield len(roles), len(roles)


def _assign_thread_id(
    context: ImportContext, prefix_hashes: list[str], request_hashes: list[str]
) -> str:
    """Return the hash of the whole list, so that runs with a common prefix are separate threads.

    A list that has grown since an earlier import keeps its thread id, which is now the hash of one
    of its prefixes, unless another list in this file has that id or the stored calls diverge.
    """
    for thread in reversed(prefix_hashes[1:]):
        if thread in context.stored_call_ids and not context.has_occurred(thread):
            stored_ids = set(context.stored_call_ids[thread])
            call_ids = {hash_texts(thread, request_hash) for request_hash in request_hashes}
            if stored_ids <= call_ids or call_ids <= stored_ids:
                context.count_occurrence(thread)
                return thread
    list_hash = prefix_hashes[-1]
    occurrence = context.count_occurrence(list_hash)
    return hash_texts(list_hash, str(occurrence)) if occurrence else list_hash
