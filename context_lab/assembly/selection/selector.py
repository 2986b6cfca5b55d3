"""Smart context: selects the earlier messages that are relevant to the current input."""

from collections.abc import Iterable, Sequence

from context_lab.assembly.draft import Addition, AssemblyDraft
from context_lab.assembly.selection.follow_up import build_query
from context_lab.assembly.selection.packing import (
    PartPacker,
    SelectionResult,
    list_selectable_parts,
)
from context_lab.assembly.selection.ranking import create_index_entry, rank_by_relevance
from context_lab.core import Message, Window
from context_lab.memory.search import SearchIndex
from context_lab.text.message_text import get_message_text

REASON = "smart_context"
INDEXED_CHARACTERS = 20_000


class ContextSelector:
    """Selects once per user message, so that the steps of a turn share their prefix."""

    def __init__(self, index: SearchIndex) -> None:
        self.index = index
        self._entries: dict[tuple[str, ...], tuple[str, bool]] = {}
        self._selection: tuple[object, SelectionResult] | None = None
        self._quoted: tuple[object, list[Message]] | None = None

    def has_selection(self, draft: AssemblyDraft) -> bool:
        """Return whether messages were already selected for the current input."""
        return self._selection is not None and self._selection[0] == draft.turn_key

    def select_messages(self, draft: AssemblyDraft) -> None:
        if not self.has_selection(draft):
            self._selection = draft.turn_key, self._compute_selection(draft)
        assert self._selection
        complete_indexes, clipped_texts = self._selection[1]
        for turn in draft.get_earlier_turns():
            dropped_parts = [
                part
                for part in turn.parts
                if part[0] not in complete_indexes and part[-1] not in clipped_texts
            ]
            draft.drop_turn(turn, REASON, dropped_parts)
        for index, text in clipped_texts.items():
            if index in draft.retained:
                draft.replace_text(
                    index, text, "clipped", REASON, "kept for what the user laid down"
                )

    def quote_removed_messages(
        self, draft: AssemblyDraft, compacted: Window, available_tokens: int
    ) -> Addition | None:
        """Quote the relevant messages that `compacted` lacks, within `available_tokens`."""
        turn_key = draft.turn_key
        if self._quoted is None or self._quoted[0] != turn_key:
            self._quoted = (
                turn_key,
                self._find_removed_messages(draft, compacted, available_tokens // 2),
            )
        if not self._quoted[1]:
            return None
        lines = "\n".join(
            f"{message.role}: {get_message_text(message)}" for message in self._quoted[1]
        )
        quote = draft.create_tagged_message(f"Said earlier in this conversation:\n{lines}")
        return Addition(quote, "turn", REASON) if quote.tokens <= available_tokens else None

    def embed_messages(self, messages: Iterable[Message]) -> None:
        """Embed `messages` before the input that will be compared with them arrives."""
        self.index.precompute_embeddings(
            [self._get_index_entry([message]) for message in messages if get_message_text(message)]
        )

    def _find_removed_messages(
        self, draft: AssemblyDraft, sent: Window, available_tokens: int
    ) -> list[Message]:
        sent_hashes = {message.hash for message in sent.messages}
        earlier = [
            message
            for index, message in draft.retained.items()
            if index < draft.current_turn.first_index and get_message_text(message)
        ]
        if all(message.hash in sent_hashes for message in earlier):
            return []
        entries = [
            create_index_entry(
                get_message_text(message)[:INDEXED_CHARACTERS], from_user=message.is_user_input
            )
            for message in earlier
        ]
        ranking = rank_by_relevance(
            self.index, build_query(draft), entries, [message.tokens for message in earlier]
        )
        positions = []
        for position in ranking.order:
            if (
                earlier[position].hash not in sent_hashes
                and earlier[position].tokens <= available_tokens
            ):
                available_tokens -= earlier[position].tokens
                positions.append(position)
        return [earlier[position] for position in sorted(positions)]

    def _compute_selection(self, draft: AssemblyDraft) -> SelectionResult:
        parts = list_selectable_parts(draft)
        if not parts:
            return SelectionResult(frozenset(), {})
        entries = [
            self._get_index_entry([draft.retained[index] for index in part.indexes])
            for part in parts
        ]
        ranking = rank_by_relevance(
            self.index, build_query(draft), entries, [part.tokens for part in parts]
        )
        return PartPacker(draft, parts).pack_parts(ranking)

    def _get_index_entry(self, messages: Sequence[Message]) -> tuple[str, bool]:
        key = tuple([message.hash for message in messages])
        if key not in self._entries:
            text = "\n".join([message.text for message in messages])[:INDEXED_CHARACTERS]
            self._entries[key] = create_index_entry(text, from_user=messages[-1].is_user_input)
        return self._entries[key]
