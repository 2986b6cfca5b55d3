"""Shorten text without a model, by retaining the highest-scoring sentences."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from context_lab.core import Block, Message
from context_lab.memory.statements import extract_statements
from context_lab.providers.tokens.tokenizer import TextCounter
from context_lab.text.constraints import find_constraints
from context_lab.text.sentences import split_sentences
from context_lab.text.truncation import truncate_content

MAX_LINE_TOKENS = 80
# Added to the score of a user's sentence that has a value or a name, or states a constraint.
USER_VALUE_SCORE, USER_CONSTRAINT_SCORE = 5, 9
MAX_SENTENCES = 60  # per block
_VALUE = re.compile(r"\d{2}|[$€£]\d|\w[_@/]\w")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")


class ScoredLine(NamedTuple):
    """A sentence, tool call or tool result, with its importance and token count."""

    speaker: str
    text: str
    score: int
    tokens: int


def get_speaker(block: Block) -> str:
    if block.kind in ("call", "result"):
        return f"{block.kind} of {block.tool or 'a tool'}"
    return "tool" if block.segment == "tool_results" else block.role


def get_conversation_blocks(messages: Sequence[Message]) -> list[Block]:
    """Return the non-empty text, call and result blocks of the conversation segments."""
    kinds, segments = ("text", "call", "result"), ("history", "tool_calls", "tool_results")
    blocks = (block for message in messages for block in message.blocks)
    return [
        block
        for block in blocks
        if block.kind in kinds and block.segment in segments and block.text
    ]


def score_lines(messages: Sequence[Message], count_tokens: TextCounter) -> list[ScoredLine]:
    return [
        line
        for block in get_conversation_blocks(messages)
        for line in _score_block_lines(block, count_tokens)
    ]


def extract_notes(messages: Sequence[Message], max_tokens: int, count_tokens: TextCounter) -> str:
    """Return the best lines of `messages` within `max_tokens`, in order, with their speakers."""
    return "\n".join(
        f"{line.speaker}: {line.text}"
        for line in select_best_lines(score_lines(messages, count_tokens), max_tokens)
    )


def select_best_lines(lines: Sequence[ScoredLine], max_tokens: int) -> list[ScoredLine]:
    """Return the highest-scoring lines that fit, in order. The earlier line wins a tie."""
    selected: dict[str, int] = {}
    for position in sorted(range(len(lines)), key=lambda index: -lines[index].score):
        if lines[position].tokens <= max_tokens and lines[position].text not in selected:
            max_tokens -= lines[position].tokens
            selected[lines[position].text] = position
    return [lines[position] for position in sorted(selected.values())]


def score_sentence(sentence: str, speaker: str) -> int:
    """Score values and names, and above all a user's constraints and personal statements."""
    score = (2 if _VALUE.search(sentence) else 0) + (1 if _NAME.search(sentence) else 0)
    if speaker != "user" or sentence.endswith("?"):
        return score
    if find_constraints(sentence) or extract_statements(sentence):
        return score + USER_CONSTRAINT_SCORE
    return score + USER_VALUE_SCORE if score else 1


@lru_cache(maxsize=8192)
def _score_block_lines(block: Block, count_tokens: TextCounter) -> tuple[ScoredLine, ...]:
    speaker, is_dialogue = get_speaker(block), block.segment == "history"
    parts = split_sentences(block.text)[:MAX_SENTENCES] if is_dialogue else [block.text]
    lines = []
    for position, part in enumerate(parts):
        text = truncate_content(part, MAX_LINE_TOKENS, count_tokens)
        score = score_sentence(text, speaker) + (1 if position == 0 else 0)
        lines.append(ScoredLine(speaker, text, score, count_tokens(f"{speaker}: {text}\n")))
    return tuple(lines)
