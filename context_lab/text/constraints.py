"""Extract the sentences of a user message that state a constraint or contain an identifier."""

import re
from functools import lru_cache

from context_lab.core import Message
from context_lab.text.message_text import get_message_text, is_message_text
from context_lab.text.sentences import split_sentences

MIN_CONSTRAINT_CHARACTERS, MAX_CONSTRAINT_CHARACTERS = 9, 399

# The scorer has its own patterns, so that a change to these cannot change its scores.
_CONSTRAINT_WORDINGS = (
    "never|always|must(?:n't)?|should(?:n't| not)|under no circumstances|avoid",
    "(?:do not|don't)(?! (?:have|know|remember|recall|think|see|understand|worry|mind|get))",
    "make sure|be sure to|remember (?:that|to)",
    "only (?:want|use|if|ever|need|eat|fly|pay|in|on)",
    "(?:no|not) (?:more|later|earlier|less) than|at (?:most|least)|my budget",
    r"(?:allerg|intoleran)\w+|i(?:'m| am) (?:a )?(?:vegan|vegetarian)",
    "i(?:'d| would)? prefer|i (?:cannot|can't) (?:eat|have|use|afford|take|do)",
)
_CONSTRAINT = re.compile(rf"\b(?:{'|'.join(_CONSTRAINT_WORDINGS)})\b")
_CODE_OR_SENTENCE_END = re.compile(r"```.*?```|(?<=[.!?])\s+|\n+", re.DOTALL)
# Some agents send a tool's output in a user message.
_TOOL_OUTPUT = re.compile(
    r'\s*(?:\[?\{"|<(?:returncode|output|tool|result|observation|warning)'
    r"|observation\b|tool (?:result|output))",
    re.IGNORECASE,
)
# A constraint on the assistant, unlike "I've always loved jazz" or "I'll make sure to pack a hat".
_STRICT_CONSTRAINT = re.compile(
    r"(?:^|[,:;] |\b(?:please|you|and|but|i) )"
    r"(?:never|always|do not|don['’]t|only|avoid|make sure|be sure|remember|prefer|can)"
    r"|\b(?:must(?!-)|should(?:n| not)|under no|allerg|intoleran|at most|budget is"
    r"|(?:no|not) \w+ than|m (?:a )?veg)",
    re.I,
)
# A long number, a code such as AB-12, a number such as #4, or an email address.
_IDENTIFIER = re.compile(r"\d{5}|[A-Za-z][-_]?\d{2}|#\d|\w@\w")


@lru_cache(maxsize=4096)
def extract_strict_constraints(message: Message) -> str:
    """Return the sentences of `message` that state a constraint on the assistant."""
    return " ".join(filter(_STRICT_CONSTRAINT.search, _list_constraints(message)))


@lru_cache(maxsize=4096)
def extract_all_constraints(message: Message) -> str:
    """Return the sentences of `message` that may state a constraint."""
    return " ".join(_list_constraints(message))


@lru_cache(maxsize=4096)
def extract_constraints_and_identifiers(message: Message) -> str:
    """Return the sentences of `message` that state a constraint or contain an identifier."""
    constraints, text = extract_all_constraints(message), get_message_text(message)
    if not _IDENTIFIER.search(text):
        return constraints
    return " ".join(
        [
            sentence
            for sentence in split_sentences(text)
            if sentence in constraints or _IDENTIFIER.search(sentence)
        ]
    )


@lru_cache(maxsize=4096)
def find_constraints(user_text: str) -> tuple[str, ...]:
    """Return the sentences of `user_text`, outside code blocks, whose wording states a rule."""
    if _TOOL_OUTPUT.match(user_text):
        return ()
    sentences = map(str.strip, _CODE_OR_SENTENCE_END.split(user_text))
    return tuple(filter(_is_constraint, sentences))


def _is_constraint(sentence: str) -> bool:
    return (
        MIN_CONSTRAINT_CHARACTERS <= len(sentence) <= MAX_CONSTRAINT_CHARACTERS
        and not sentence.endswith("?")
        and _CONSTRAINT.search(sentence.lower().replace("’", "'")) is not None
    )


def _list_constraints(message: Message) -> list[str]:
    return [
        constraint
        for block in message.blocks
        if block.role == "user" and is_message_text(block)
        for constraint in find_constraints(block.text)
    ]
