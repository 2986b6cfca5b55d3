"""The evaluation logs of Inspect, as JSON or as `.eval` archives."""

from collections.abc import Iterator
from typing import Any

from context_lab.core import Call, Json, Labels, hash_texts
from context_lab.importers.apis import CHAT_API
from context_lab.importers.base import Importer
from context_lab.importers.call_builder import CallBuilder, SharedMessages
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.messages import is_reply, to_chat_messages
from context_lab.importers.normalize.payloads import Generation, to_chat_exchange
from context_lab.importers.normalize.request_fields import get_request_fields
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    compute_duration,
    get_first_string,
    hash_json,
    parse_timestamp,
)
from context_lab.importers.transcript import Transcript, split_transcript

_ATTACHMENT_SCHEMES = ("attachment://", "tc://")

type _Ranges = list[list[int]]  # start and end indexes in a sample's message pool


class InspectImporter(Importer):
    """Imports each model event of a sample as a call, or else the sample's messages."""

    name = "Inspect logs"
    container_keys = ("samples",)

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._call_builder = CallBuilder(context)

    def can_import(self, record: Json) -> bool:
        is_summary = (
            "scorer" in record
            or "total_samples" in record
            or ("eval" in record and "plan" in record)
        )
        is_sample = "epoch" in record and "target" in record
        return is_sample or (is_summary and not _contains_conversations(record))

    def import_record(self, record: Json) -> Iterator[Call]:
        if "messages" not in record:
            return  # an archive's header, and its summaries of the samples
        legacy_transcript = as_dict(record.get("transcript"))
        events = as_dict_list(record.get("events") or legacy_transcript.get("events"))
        events = [event for event in events if event.get("event") == "model"]
        attachments = as_dict(record.get("attachments") or legacy_transcript.get("content"))
        name = f"{record.get('id')}/{record['epoch']}"
        if events:
            yield from self._import_model_events(record, events, attachments, name)
            return
        messages = to_chat_messages(_resolve_attachments(record["messages"], attachments))
        fields = get_request_fields({"model": as_dict(record.get("output")).get("model") or None})
        transcript = Transcript(CHAT_API, fields, messages, labels=Labels(trace=name))
        yield from split_transcript(self.context, transcript)

    def _import_model_events(
        self, sample: Json, events: list[Json], attachments: Json, name: str
    ) -> Iterator[Call]:
        logged_pool = as_dict(sample.get("events_data")).get("messages")
        pool = _MessagePool(logged_pool or sample.get("message_pool") or [], attachments)
        thread = get_first_string(sample, "uuid") or hash_json(name, events[0])
        for index, event in enumerate(events):
            ranges = event.get("input_refs") or []
            prefix, messages = pool.split_input(ranges)
            if not prefix and not messages:
                messages, ranges = _resolve_attachments(event.get("input"), attachments), []
            request, response = to_chat_exchange(_parse_generation(event, messages, attachments))
            if prefix:
                shared = self._call_builder.append_messages(prefix, request["messages"])
            else:
                shared = self._call_builder.share_messages(CHAT_API, request["messages"])
            pool.add_request(ranges, shared)
            start = parse_timestamp(event.get("timestamp"))
            side = "grader" if event.get("role") == "grader" else None
            yield self._call_builder.build_call(
                CHAT_API,
                request,
                response,
                Labels(trace=name, thread=thread, side=side),
                shared=shared,
                id=hash_texts(thread, str(index)),
                time=start,
                latency=compute_duration(start, parse_timestamp(event.get("completed"))),
            )


class _MessagePool:
    """The distinct messages of a sample, to which its model events refer by index ranges."""

    def __init__(self, logged_messages: list[Json], attachments: Json) -> None:
        self._messages = _resolve_attachments(logged_messages, attachments)
        # The latest request of each conversation, by the index of its first message.
        self._requests: dict[int, tuple[_Ranges, SharedMessages]] = {}

    def add_request(self, ranges: _Ranges, request: SharedMessages) -> None:
        """Cache `request`, the converted messages of `ranges`, for `split_input` to extend.

        A request that ends in a reply is not cached, because conversion may merge the next reply
        into it.
        """
        if ranges and request.messages and not is_reply(request.messages[-1]):
            self._requests[ranges[0][0]] = ranges, request

    def split_input(self, ranges: _Ranges) -> tuple[SharedMessages | None, list[Json]]:
        """Return an earlier request that `ranges` extends, if any, and the messages after it."""
        if ranges and (earlier := self._requests.get(ranges[0][0])):
            added = self._get_messages(_subtract_prefix(ranges, earlier[0]))
            if added and is_reply(added[0]):  # so no result is separated from its call
                return earlier[1], added
        return None, self._get_messages(ranges)

    def _get_messages(self, ranges: _Ranges) -> list[Json]:
        return [message for start, end in ranges for message in self._messages[start:end]]


def _subtract_prefix(ranges: _Ranges, prefix: _Ranges) -> _Ranges:
    """Return the rest of `ranges` after `prefix`, or nothing if it does not start with `prefix`."""
    last = len(prefix) - 1
    if len(ranges) <= last or ranges[:last] != prefix[:last]:
        return []
    (start, end), (prefix_start, prefix_end) = ranges[last], prefix[last]
    if start != prefix_start or end < prefix_end:
        return []
    return [[prefix_end, end], *ranges[last + 1 :]]


def _contains_conversations(record: Json) -> bool:
    return "messages" in record or ("eval" in record and bool(record.get("samples")))


def _parse_generation(event: Json, input_messages: list[Json], attachments: Json) -> Generation:
    output = as_dict(event.get("output"))
    return Generation(
        input=input_messages,
        output=_resolve_attachments(
            [choice["message"] for choice in as_dict_list(output.get("choices"))[:1]], attachments
        ),
        tools=_resolve_attachments(event.get("tools"), attachments),
        model=get_first_string(output, "model") or get_first_string(event, "model"),
        settings=as_dict(event.get("config")),
        usage=parse_logged_usage(output.get("usage")),
        error=get_first_string(event, "error"),
    )


def _resolve_attachments(value: Any, attachments: Json) -> Any:
    """Replace references with `attachments`, and a failed tool's content with its error."""
    if isinstance(value, str):
        is_reference = value.startswith(_ATTACHMENT_SCHEMES)
        return attachments.get(value.partition("://")[2], value) if is_reference else value
    if isinstance(value, list):
        return [_resolve_attachments(item, attachments) for item in value]
    if not isinstance(value, dict):
        return value
    error = get_first_string(as_dict(value.get("error")), "message")
    if error and value.get("role") == "tool":
        value = {**value, "content": f"Error: {error}"}
    return {key: _resolve_attachments(item, attachments) for key, item in value.items()}
