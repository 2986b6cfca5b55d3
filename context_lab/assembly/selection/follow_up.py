"""Detects an English follow-up: an input that depends on the previous turn."""

import re

from context_lab.assembly.draft import AssemblyDraft
from context_lab.core.turns import Turn
from context_lab.text.message_text import get_message_text
from context_lab.text.terms import extract_stems

MAX_FOLLOW_UP_DEPTH = 3
SELF_CONTAINED_CHARACTERS = 150  # characters from which an input has a subject of its own
_REPLY = re.compile(
    r"^\W*(?:yes|yeah|yep|no|nope|sure|correct|exactly|please do|go (?:on|ahead)|continue)\b"
    r"|\b(?:first|second|third|fourth|last|other|cheaper|cheapest|that|this|which)"
    r" (?:one|option)s?\b"
    r"|\bthe (?:former|latter|same|above|rest)\b|\byou just\b"
    r"|\b(?:tell me more|try again|instead)\b"
)
_PRONOUN = re.compile(r"\b(?:it|its|that|this|those|these|they|them|their|he|she|him|his|her)\b")
# Uses of those words that refer to no earlier message: "does it take to", "this week".
_NON_REFERRING = re.compile(
    r"\bit (?:\w+ ){1,2}(?:me )?(?:to|for)\b|\bthat (?:i|you|we)\b"
    r"|\bthis (?:year|month|week|weekend|morning|evening|summer|winter|spring)\b"
)
_COURTESY = re.compile(r"anything else|(?:other|more|further) questions", re.I)


def is_follow_up(user_text: str, previous_answer: str) -> bool:
    """Return whether `user_text` refers to `previous_answer`, or replies to a question in it."""
    normalized = _NON_REFERRING.sub(" ", user_text[:400].lower())
    if _REPLY.search(normalized) or not extract_stems(normalized):
        return True
    pronoun = _PRONOUN.search(normalized)
    if pronoun and len(extract_stems(normalized[: pronoun.start()])) < 3:
        return True
    is_question = previous_answer.rstrip().endswith(("?", "？")) and not _COURTESY.search(
        previous_answer[-80:]
    )
    return is_question and not user_text.rstrip().endswith(("?", "？"))


def get_referenced_turns(draft: AssemblyDraft) -> list[Turn]:
    """Return the chain of turns that the current input follows up on, newest first."""
    messages, chain, text = draft.messages, [], draft.input_text
    for turn in reversed(draft.turns[-1 - MAX_FOLLOW_UP_DEPTH : -1]):
        if not is_follow_up(text, get_message_text(messages[turn.indexes[-1]])):
            break
        chain.append(turn)
        text = " ".join(get_message_text(messages[index]) for index in turn.input_indexes)
    return chain


def build_query(draft: AssemblyDraft) -> str:
    """Return the current input, followed by the user messages that it depends on."""
    query = draft.input_text
    for index in (index for turn in get_referenced_turns(draft) for index in turn.input_indexes):
        if len(query) < SELF_CONTAINED_CHARACTERS:
            query += f" {get_message_text(draft.messages[index])[:SELF_CONTAINED_CHARACTERS]}"
    return query
