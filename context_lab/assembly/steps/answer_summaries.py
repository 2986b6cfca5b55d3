"""The assembly step that replaces the agent's earlier answers with summaries."""

from context_lab.assembly.draft import AssemblyDraft
from context_lab.assembly.selection.follow_up import get_referenced_turns
from context_lab.core import Message
from context_lab.memory.extract import score_lines, select_best_lines
from context_lab.memory.worker import ModelCaller, run_side_call
from context_lab.providers.tokens.tokenizer import TextCounter
from context_lab.text.message_text import get_message_text
from context_lab.text.truncation import truncate_text

MIN_SUMMARY_TOKENS = 40
MAX_SUMMARY_TOKENS = 150
SUMMARY_FRACTION = 0.25  # of the answer's tokens
SUMMARY_PROMPT = "Summarise this answer in under {} words. Keep its conclusion, names and numbers."


class AnswerSummarizer:
    """Summarizes long answers.

    A summary never changes once sent, to keep the prompt cache valid.
    """

    def __init__(self, count_tokens: TextCounter) -> None:
        self._count_tokens = count_tokens
        self._summaries: dict[str, str] = {}

    def summarize_earlier_answers(self, draft: AssemblyDraft) -> None:
        """Replace each long earlier answer of `draft`, unless the input refers to it."""
        # A follow-up such as "the second one" needs the last answer in full.
        referenced_turns = get_referenced_turns(draft)[:1]
        for turn in draft.get_earlier_turns():
            if turn in referenced_turns:
                continue
            for index in turn.indexes:
                message = draft.retained.get(index)
                if message and self._is_long_answer(message):
                    draft.replace_text(
                        index, self._get_summary(message), "summarised", "summarize_answers"
                    )

    def generate_summary(
        self, message: Message, call_model: ModelCaller | None, model: str | None
    ) -> None:
        """Have `model` summarize the answer `message` before the next input arrives."""
        if self._is_long_answer(message):
            max_tokens = _get_max_summary_tokens(message)
            text = run_side_call(
                call_model,
                "summary",
                model,
                SUMMARY_PROMPT.format(max_tokens // 2),
                get_message_text(message),
                max_tokens,
            )
            if text and self._count_tokens(text) <= max_tokens:
                self._summaries.setdefault(message.hash, f"[Summary] {text}")

    def _is_long_answer(self, message: Message) -> bool:
        text_tokens = (block.tokens for block in message.blocks if block.kind == "text")
        return (
            message.role == "assistant"
            and sum(text_tokens) > 1.5 * MIN_SUMMARY_TOKENS
            and bool(get_message_text(message))
        )

    def _get_summary(self, message: Message) -> str:
        if message.hash not in self._summaries:
            lines = [
                line
                for line in score_lines([message], self._count_tokens)
                if line.speaker == "assistant"
            ]
            max_tokens = _get_max_summary_tokens(message)
            text = " ".join(line.text for line in select_best_lines(lines, max_tokens))
            text = text or truncate_text(get_message_text(message), max_tokens, self._count_tokens)
            self._summaries[message.hash] = f"[Summary] {text}"
        return self._summaries[message.hash]


def _get_max_summary_tokens(message: Message) -> int:
    return max(MIN_SUMMARY_TOKENS, min(MAX_SUMMARY_TOKENS, int(message.tokens * SUMMARY_FRACTION)))
