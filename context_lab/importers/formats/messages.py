"""Requests and message lists: fine-tuning files, agents' histories, LangChain's messages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from context_lab.core import Call, Json
from context_lab.importers.apis import find_response_api
from context_lab.importers.base import MALFORMED_RECORD_ERRORS, Importer
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.messages import is_message, is_reply
from context_lab.importers.normalize.request_fields import get_request_fields
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    get_first_string,
    get_first_value,
)
from context_lab.importers.schemas import build_transcript, find_messages
from context_lab.importers.transcript import split_transcript

MAX_PENDING_LISTS = 16  # lists buffered in case a later request extends them
MAX_PENDING_CHARACTERS = 32_000_000

# The fields that can supply the trace's name, in order of precedence.
_NAME_KEYS = (
    "id",
    "conversation_id",
    "session_id",
    "thread_id",
    "instance_id",
    "task_id",
    "custom_id",
)
# The `type` suffixes of Responses API items, which have no role.
_ITEM_TYPE_SUFFIXES = (
    "_call",
    "_output",
    "_reference",
    "_request",
    "_response",
    "_tools",
    "compaction",
)
# The keys under which a record may nest its conversation. LangGraph's state is under one of the
# first four, and a preference tuning example under `input`.
_WRAPPER_KEYS = ("output", "outputs", "values", "channel_values", "input", "inputs", "body")


@dataclass(frozen=True)
class _PendingList:
    """A message list that a later request may extend."""

    fields: Json  # the object that contains the list, with the other request fields
    messages: list[Any]
    name: str | None
    line_number: int
    end_offset: int  # the character offset in the file at which the record ends

    def is_continued_by(self, later: _PendingList) -> bool:
        """Return whether `later` extends this list, as in a log of a conversation's requests."""
        message_count = len(self.messages)
        return (
            self.name == later.name
            and 0 < message_count < len(later.messages)
            and self.messages[-1] == later.messages[message_count - 1]
            and not is_reply(self.messages[-1])
            and self.messages == later.messages[:message_count]
            and get_request_fields(self.fields) == get_request_fields(later.fields)
        )


class MessageListImporter(Importer):
    """Imports each message list as a transcript, unless a later list extends it."""

    name = (
        "requests and message lists (Chat Completions, Responses, Anthropic Messages, LangChain), "
        "and fine-tuning files"
    )
    container_keys = ("requests", "examples")
    rank = 9

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._standalone_messages: list[Json] = []
        self._pending_lists: list[_PendingList] = []

    def can_import(self, record: Json) -> bool:
        if self._standalone_messages and (
            "role" in record or str(record.get("type")).endswith(_ITEM_TYPE_SUFFIXES)
        ):
            return True
        if is_message(record) and not find_response_api(record):
            return True
        return _find_conversation(record) is not None

    def import_record(self, record: Json) -> Iterator[Call]:
        if conversation := _find_conversation(record):
            yield from self._enqueue_list(*conversation, get_first_string(record, *_NAME_KEYS))
        else:
            self._standalone_messages.append(record)

    def finish_list(self) -> Iterator[Call]:
        messages, self._standalone_messages = self._standalone_messages, []
        if messages:
            yield from self._enqueue_list({}, messages, None)

    def finish_file(self) -> Iterator[Call]:
        yield from self.finish_list()
        while self._pending_lists:
            yield from self._flush_oldest_list()

    def _enqueue_list(self, fields: Json, messages: list[Any], name: str | None) -> Iterator[Call]:
        new_list = _PendingList(
            fields, messages, name, self.context.line_number, self.context.character_offset
        )
        prefix_indexes = [
            index
            for index, pending in enumerate(self._pending_lists)
            if pending.is_continued_by(new_list)
        ]
        if prefix_indexes:
            del self._pending_lists[prefix_indexes[-1]]
        self._pending_lists.append(new_list)
        while (
            len(self._pending_lists) > MAX_PENDING_LISTS
            or new_list.end_offset - self._pending_lists[0].end_offset > MAX_PENDING_CHARACTERS
        ):
            yield from self._flush_oldest_list()

    def _flush_oldest_list(self) -> Iterator[Call]:
        pending, line_number = self._pending_lists.pop(0), self.context.line_number
        self.context.line_number = pending.line_number
        try:
            transcript = build_transcript(pending.fields, pending.messages, pending.name)
            yield from split_transcript(self.context, transcript)
        except MALFORMED_RECORD_ERRORS as error:
            self.context.report_malformed_record("a message list", error)
        self.context.line_number = line_number


def _find_conversation(record: Json) -> tuple[Json, list[Any]] | None:
    """Return the object in `record` that contains a conversation, and its messages."""
    for key in () if "messages" in record else _WRAPPER_KEYS:
        wrapper = record.get(key)
        if isinstance(wrapper, dict) and (messages := find_messages(wrapper)):
            if key.startswith("output") and is_reply(messages[0]):
                messages = _get_node_input(record) + messages
            return wrapper, messages + as_dict_list(record.get("preferred_output"))
    messages = find_messages(record)
    return None if messages is None else (record, messages)


def _get_node_input(record: Json) -> list[Any]:
    """Return the input of a graph node, whose output has only the messages that it added."""
    return find_messages(as_dict(get_first_value(record, "input", "inputs"))) or []
