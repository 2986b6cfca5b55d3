"""A window under assembly: the retained messages, the additions, and the reason for each change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from context_lab.compaction import Limits
from context_lab.compaction.protected_messages import is_pinned
from context_lab.config import Config
from context_lab.core import Action, Block, Change, Message, Window
from context_lab.core.turns import Turn
from context_lab.providers import WindowBuilder
from context_lab.text.message_text import get_message_text, is_message_text

# After the instructions, before the current input, or at the end.
type AdditionPosition = Literal["front", "turn", "last"]
type Reminder = tuple[str, str]  # a setting's name, and its text for this step only


@dataclass(frozen=True, slots=True)
class Addition:
    """A message that the setting `reason` adds.

    The more often it changes, the later its `position`, so that the prompt cache stays valid.
    """

    message: Message
    position: AdditionPosition
    reason: str
    note: str = ""


class DraftEdit(NamedTuple):
    """What the setting `reason` did to a message. The fields are those of `Change`."""

    action: Action
    reason: str
    note: str = ""


def build_change(
    action: Action, reason: str, old_block: Block | None, new_block: Block | None, note: str = ""
) -> Change:
    """Return the Change from `old_block` to `new_block`, at least one of which is not None."""
    block = old_block or new_block
    assert block
    return Change(
        action=action,
        reason=reason,
        segment=block.segment,
        role=block.role,
        tool=block.tool,
        before=old_block.hash if old_block else None,
        after=new_block.hash if new_block else None,
        tokens_before=old_block.tokens if old_block else 0,
        tokens_after=new_block.tokens if new_block else 0,
        note=note,
    )


class AssemblyDraft:
    """The mutable state that the assembly steps edit. Every index refers to `messages`.

    Attributes:
        window: The window before assembly.
        messages: Its messages, as a tuple for constant-time indexing.
        times: The time of each message. Empty if no setting needs it.
        retained: The messages that have not been dropped, as they will be sent.
        edits: What was done to each dropped or rewritten message.
        thread_start: The index at which the current day's thread starts, under `timezone`.
        unobserved_until: Messages before this index were dropped, and await the observer.
    """

    def __init__(
        self,
        window: Window,
        turns: Sequence[Turn],
        times: Sequence[float],
        config: Config,
        builder: WindowBuilder,
    ) -> None:
        self.window = window
        self.messages = tuple(window.messages)
        self.turns = turns
        self.times = times
        self.config = config
        self.builder = builder
        self.limits = Limits.from_window(window, config)
        self.retained = dict(enumerate(self.messages))
        self.additions: list[Addition] = []
        self.edits: dict[int, DraftEdit] = {}
        self.thread_start = 0
        self.unobserved_until = 0
        self.added_instruction_tokens = 0
        self._rewrite_cache: dict[tuple[Message, str], Message] = {}

    def inherit_rewrites(self, previous: AssemblyDraft | None) -> None:
        """Reuse the rewritten messages of `previous`, unless the history has shrunk."""
        if previous and len(previous.messages) <= len(self.messages):
            self._rewrite_cache = previous._rewrite_cache

    @cached_property
    def pinned_indexes(self) -> frozenset[int]:
        if not (pins := self.config.pinned):
            return frozenset()
        return frozenset(
            index for index, message in enumerate(self.messages) if is_pinned(message, pins)
        )

    @cached_property
    def turn_key(self) -> int:
        """A key that is equal for all the steps that answer one user message."""
        end = (self.window.input_index or 0) + 1
        return hash(tuple([message.hash for message in self.messages[:end]]))

    @property
    def current_turn(self) -> Turn:
        return self.turns[-1]

    @property
    def input_text(self) -> str:
        """The text of the current input."""
        index = self.window.input_index
        return "" if index is None else get_message_text(self.messages[index])

    @property
    def addition_tokens(self) -> int:
        return sum(addition.message.tokens for addition in self.additions)

    @property
    def tokens(self) -> int:
        """The size of the window after the edits so far."""
        growth = self.addition_tokens + self.added_instruction_tokens
        if self.edits:
            growth += self.count_tokens(self.retained) - self.window.messages.tokens
        return self.window.tokens + round(growth * self.window.ratio)

    def get_allowance(self, fraction: float, max_tokens: int) -> int:
        """Return `fraction` of the tokens available for history, up to `max_tokens`."""
        if self.limits is None:
            return max_tokens
        available_tokens = (self.limits.trigger - self.limits.fixed) / self.window.ratio
        available_tokens -= self.added_instruction_tokens
        available_tokens -= (
            self.count_tokens(self.current_turn.input_indexes) + self.addition_tokens
        )
        return max(0, min(max_tokens, int(available_tokens * fraction)))

    def count_tokens(self, indexes: Iterable[int]) -> int:
        """Return the total tokens of the retained messages among `indexes`."""
        retained = self.retained
        return sum([retained[index].tokens for index in indexes if index in retained])

    def get_earlier_turns(self) -> list[Turn]:
        """Return the turns before the current one that still have a retained message."""
        return [turn for turn in self.turns[:-1] if turn.first_index in self.retained]

    def drop_turn(
        self, turn: Turn, reason: str, parts: Sequence[Sequence[int]] | None = None
    ) -> None:
        """Drop `turn`, or only its `parts`.

        A pinned part is retained, with the input that it answers.
        """
        edit = DraftEdit("dropped", reason)
        for part in reversed(turn.parts if parts is None else parts):
            if self.pinned_indexes and not self.pinned_indexes.isdisjoint(part):
                continue
            if part is turn.input_indexes and self._needs_input(turn):
                continue
            for index in part:
                if self.retained.pop(index, None):
                    self.edits[index] = edit

    def _needs_input(self, turn: Turn) -> bool:
        """Return whether `turn` is the current one, or has a retained round."""
        return turn is self.current_turn or any(
            indexes[0] in self.retained for indexes in turn.rounds
        )

    def replace_text(
        self, index: int, text: str, action: Action, reason: str, note: str = ""
    ) -> None:
        """Replace the text of the message at `index`, unless it is pinned."""
        if index not in self.pinned_indexes:
            self.retained[index] = self.rewrite_message(index, text)
            self.edits[index] = DraftEdit(action, reason, note)

    def rewrite_message(self, index: int, text: str) -> Message:
        """Return a copy of the message at `index` with `text`, without changing the draft."""
        message = self.retained[index]
        if (message, text) not in self._rewrite_cache:
            first_block = next(block for block in message.blocks if is_message_text(block))
            blocks = [
                replace(block, text=text) if block is first_block else block
                for block in message.blocks
                if block is first_block or not is_message_text(block)
            ]
            self._rewrite_cache[message, text] = self.builder.rewrite_message(message, blocks)
        return self._rewrite_cache[message, text]

    def add_message(
        self, text: str, position: AdditionPosition, reason: str, note: str = ""
    ) -> None:
        self.additions.append(Addition(self.create_tagged_message(text), position, reason, note))

    def create_tagged_message(self, text: str, tag: str = "memory") -> Message:
        """Return `text` inside `tag` as a user message, so that it is never an instruction.

        A closing tag in `text` is escaped.
        """
        text = text.replace(f"</{tag}", f"<\\/{tag}")
        return self.builder.create_message("user", f"<{tag}>\n{text}\n</{tag}>")
