"""Builds the window of an agent's next call, with the changes that each setting made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from threading import RLock

from context_lab.agent.conversation import ConversationEntry
from context_lab.agent.handoff import deduplicate_handoffs
from context_lab.agent.tools import Tool
from context_lab.assembly import ContextPipeline
from context_lab.assembly.draft import Reminder, build_change
from context_lab.config import Config
from context_lab.core import Action, Change, Json, Labels, Window
from context_lab.providers import APIS, WindowBuilder

_TOOL_ONLY_FIELDS = ("tool_choice", "parallel_tool_calls")


@dataclass(frozen=True, slots=True, repr=False)
class CallInputs:
    """Everything that one model call could contain, before assembly and compaction."""

    request_fields: Json  # the model, and other fields of the request
    entries: Sequence[ConversationEntry]
    tools: Sequence[Tool]
    withheld_tools: Sequence[Tool]  # tools that this user may not call
    reminders: Sequence[Reminder]
    is_reasoning_enforced: bool  # `enforce_thinking` enabled the model's reasoning mode

    def build_request(self) -> Json:
        tools = {"tools": [tool.schema for tool in self.tools]} if self.tools else {}
        fields = {
            name: value
            for name, value in self.request_fields.items()
            if tools or name not in _TOOL_ONLY_FIELDS
        }
        return {**fields, "messages": [entry.message for entry in self.entries], **tools}


class AgentAssembler:
    """Adds the agent's own changes to the windows of its pipeline, and reports each one once."""

    def __init__(self, pipeline: ContextPipeline, config: Config) -> None:
        self.pipeline, self.config = pipeline, config
        self._builder = WindowBuilder()  # counts the tools and texts that are not in a window
        self._reported: set[object] = set()  # change keys, entries and names of withheld tools
        self._lock = RLock()

    def configure(self, config: Config) -> None:
        with self._lock:
            if config is not self.config:
                self.pipeline.configure(config)
                self.config = config

    def build_window(self, inputs: CallInputs, *, preview: bool = False) -> Window:
        """Return the window for `inputs`.

        With `preview`, no state changes and no model is called.
        """
        with self._lock:
            result = self.pipeline(
                inputs.build_request(),
                times=[entry.time for entry in inputs.entries],
                reminders=inputs.reminders,
                preview=preview,
            )
            deduplicated_entries = inputs.entries if self.config.deduplicate else ()
            window, handoff_changes = deduplicate_handoffs(result.after, deduplicated_entries)
            agent_changes = [
                change
                for change in (*self._iter_agent_changes(inputs, window), *handoff_changes)
                if _get_change_key(change) not in self._reported
            ]
            full_request = self._build_full_request(inputs)
            labels = Labels(
                settings=self.config.to_dict(),
                before=None if full_request == window.call.request else full_request,
                changes=(*agent_changes, *result.changes),
            )
            return window.replace(call=window.call.replace(labels=labels))

    def record_response(self, inputs: CallInputs, window: Window, response: Json) -> None:
        """Mark the changes of `window` as reported, and calibrate from the usage in `response`."""
        with self._lock:
            self._reported.update(map(_get_change_key, window.changes))
            self._reported.update(entry for entry in inputs.entries if entry.reason)
            self._reported.update(tool.name for tool in inputs.withheld_tools)
            usage = APIS[window.api].parse_usage(response)
            self.pipeline.record_usage(window.replace(usage=usage))

    def _is_unreported(self, entry: ConversationEntry) -> bool:
        return bool(entry.reason) and entry not in self._reported

    def _build_full_request(self, inputs: CallInputs) -> Json:
        """Return the request with the original text of each newly shortened entry."""
        entries = [
            ConversationEntry(entry.message | {"content": entry.original})
            if entry.original and self._is_unreported(entry)
            else entry
            for entry in inputs.entries
        ]
        return replace(inputs, entries=entries).build_request()

    def _iter_agent_changes(self, inputs: CallInputs, window: Window) -> Iterator[Change]:
        reasons_by_tool = {tool.name: tool.reason for tool in inputs.tools if tool.reason}
        for block in window.header_blocks:
            reason = "output" if block.kind == "format" else reasons_by_tool.get(block.tool or "")
            if reason:
                yield build_change("added", reason, None, block)
        if inputs.is_reasoning_enforced:
            effort = f"reasoning_effort={inputs.request_fields['reasoning_effort']}"
            yield Change("added", "enforce_thinking", "reasoning", "assistant", note=effort)
        if withheld_schemas := [
            tool.schema for tool in inputs.withheld_tools if tool.name not in self._reported
        ]:
            withheld_window = self._builder.measure(
                {"model": window.model, "messages": [], "tools": withheld_schemas}
            )
            yield from (
                build_change("dropped", "users", block, None)
                for block in withheld_window.header_blocks
                if block.tool
            )
        for entry in filter(self._is_unreported, inputs.entries):
            yield from self._iter_entry_changes(entry, window)

    def _iter_entry_changes(self, entry: ConversationEntry, window: Window) -> Iterator[Change]:
        assert entry.reason
        self._builder.measure({"model": window.model, "messages": []}, window.api)
        name_field = {"name": entry.tool} if entry.tool else {}
        sent_blocks = self._builder.parse_message(entry.message | name_field).blocks
        if entry.original is not None:
            original = self._builder.parse_message(
                entry.message | name_field | {"content": entry.original}
            )
            action: Action = "hidden" if entry.variable else "deduplicated"
            note = f"variable {entry.variable}" if entry.variable else ""
            yield build_change(action, entry.reason, original.blocks[0], sent_blocks[0], note)
        else:
            yield from (build_change("added", entry.reason, None, block) for block in sent_blocks)


def _get_change_key(change: Change) -> object:
    return change.action, change.reason, change.before, change.after
