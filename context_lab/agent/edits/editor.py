"""A mutable copy of a window, which is rebuilt as a request that the provider accepts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from context_lab.agent.edits.locations import BlockPosition, list_spans
from context_lab.assembly.draft import build_change
from context_lab.config import Config
from context_lab.core import Action, Block, Call, Change, Json, Labels, Message, Window
from context_lab.providers import APIS, WindowBuilder, whole_request
from context_lab.providers.message_editor import rewrite_message

type TextReplacements = Mapping[BlockPosition, str | None]  # None removes the block
REMOVED_TEXT = "[removed]"


class WindowEditor:
    """The messages, other request fields and settings of `window`, and the changes to them."""

    def __init__(self, window: Window, reason: str) -> None:
        self.window = window
        self.api = APIS[window.api]
        self.messages: list[Message] = list(window.messages)
        self.fields: Json = {
            key: value
            for key, value in whole_request(window).items()
            if key != self.api.messages_key
        }
        self.settings = dict(window.labels.settings)
        self.builder = WindowBuilder(Config(**self.settings))
        # Measuring a request selects the API and the model for the messages that edits create.
        empty_message = self.api.create_message("user", "")
        request = self.api.replace_messages({"model": window.model}, [empty_message])
        self.builder.measure(request, window.api)
        self._reason = reason
        self._changes: list[Change] = []

    def record_change(self, action: Action, before: Block | None, after: Block | None) -> None:
        self._changes.append(build_change(action, self._reason, before, after))

    def apply_replacements(
        self, message_index: int | None, blocks: Sequence[Block], texts: TextReplacements
    ) -> list[Block]:
        """Return `blocks` with `texts` applied, and record each removal."""
        retained = []
        for block_index, block in enumerate(blocks):
            if (text := texts.get((message_index, block_index), block.text)) is None:
                self.record_change("dropped", block, None)
            else:
                retained.append(replace(block, text=text))
        return retained

    def set_header_blocks(self, blocks: Sequence[Block]) -> None:
        """Retain only `blocks` of the instructions that are outside the message list."""
        instructions = tuple(block for block in self.window.header_blocks if block.path)
        header = Message(self.fields, "system", instructions, 0, "")
        self.fields = rewrite_message(self.api, header, [block for block in blocks if block.path])

    def insert_messages(self, index: int, messages: list[Message]) -> None:
        """Insert complete spans at `index`, but never an assistant message at the end.

        The model would continue a trailing assistant message.
        """
        if 0 < index == len(self.messages) and messages[-1].role == "assistant":
            index = list_spans(self.messages)[-1].start
        self.messages[index:index] = messages

    def detach_from_reasoning(self, message: Message) -> Message:
        """Return `message` in a form that the API accepts without its preceding reasoning."""
        raw = self.api.detach_from_reasoning(message.raw)
        return message if raw is message.raw else replace(message, raw=raw)

    def build_window(self) -> Window:
        """Return the edited request as a new, unanswered window."""
        original = self.window
        raw_messages = [message.raw for message in self.messages]
        roles = (message.role for message in self.messages if message.role != "system")
        if self.api.requires_user_message_first and next(roles, None) == "assistant":
            raw_messages.insert(0, self.api.create_message("user", REMOVED_TEXT))
        request = self.api.replace_messages(self.fields, raw_messages)
        edited = self.builder.measure(request, original.api)
        call = Call(
            original.api,
            edited.call.body,
            outcome="unanswered",
            endpoint=original.call.endpoint,
            labels=self._build_labels(),
        )
        return edited.replace(
            call=call,
            budget=original.budget,
            context_window=original.context_window,
            provider=original.provider,
            trace=original.trace,
            step=original.step,
            parent=original.parent,
            ratio=original.ratio,
            hidden_tokens=original.segments.get("unseen", 0),
        )

    def _build_labels(self) -> Labels:
        original = self.window
        if original.call.outcome == "unanswered":
            labels, changes = original.labels, original.changes
        else:  # the changes of an answered step belong to that step, not to this edit
            labels, changes = Labels(agent=original.agent, user=original.labels.user), ()
        return labels.replace(
            settings=self.settings,
            before=labels.before_body or original.call.body,
            changes=(*changes, *self._changes),
        )
