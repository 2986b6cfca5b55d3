"""Extract the sentences in which a user states a rule or a preference."""

import re
from functools import lru_cache

from context_lab.core import Block

_CONSTRAINT_PATTERN = re.compile(
    r"\b(?:never|always|must(?:n't)?|shouldn't|should not|under no circumstances|make sure|avoid"
    r"|(?:do not|don't)(?! (?:have|know|remember|recall|think|see|understand|worry|mind|get))"
    r"|only (?:want|use|if|ever|need|eat|fly|pay|in|on)|allerg\w+|intoleran\w+|be sure to"
    r"|(?:no|not) (?:more|later|earlier|less) than|at (?:most|least)|my budget"
    r"|i(?:'d| would)? prefer|remember (?:that|to)|i(?:'m| am) (?:a )?(?:vegan|vegetarian)"
    r"|i (?:cannot|can't) (?:eat|have|use|afford|take|do))\b"
)
SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+|\n+")
_CODE_FENCE = re.compile(r"```.*?```", re.S)
# Some agents send a tool's output in a user message.
_TOOL_OUTPUT_PREFIX = re.compile(
    r'\s*(?:\[?\{"|<(?:returncode|output|tool|result|observation|warning)'
    r"|observation\b|tool (?:result|output))",
    re.I,
)


def find_constraints(block: Block) -> tuple[str, ...]:
    """Return the sentences of a user's `block` whose English wording states a rule."""
    if block.role != "user" or block.kind != "text" or block.segment not in ("history", "input"):
        return ()
    return _find_constraint_sentences(block.text)


@lru_cache(maxsize=4096)
def _find_constraint_sentences(text: str) -> tuple[str, ...]:
    if _TOOL_OUTPUT_PREFIX.match(text):
        return ()
    sentences = (
        sentence.strip() for sentence in SENTENCE_BOUNDARY.split(_CODE_FENCE.sub("\n", text))
    )
    return tuple(
        sentence
        for sentence in sentences
        if 8 < len(sentence) < 400
        and not sentence.endswith("?")
        and _CONSTRAINT_PATTERN.search(sentence.lower().replace("’", "'"))
    )
