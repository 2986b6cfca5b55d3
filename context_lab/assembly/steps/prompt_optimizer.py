"""Prompt optimisation: groups instructions into sections for a model family, without rewording."""

import re
from collections.abc import Iterator, Sequence

from context_lab.text.sentences import split_sentences

MIN_SENTENCES = 3  # shorter instructions are not changed
SECTION_TITLES = {
    "instructions": "Instructions",
    "tool_guidance": "Tool guidance",
    "output_format": "Output format",
    "hard_constraints": "Hard constraints",
}
_HARD_CONSTRAINT = re.compile(
    r"\b(?:never|always|must|mustn['’]t|do not|don['’]t(?! know)|under no circumstances|forbidden"
    r"|not allowed|may not|at most|no more than)\b|^(?:only|important|critical)\b",
    re.I,
)
_OUTPUT_FORMAT = re.compile(
    r"\b(?:answer|reply|respond|output|format|return)\b.*"
    r"\b(?:json|yaml|xml|csv|markdown|schema|bullets?|table|sentences?|words|paragraphs?)\b",
    re.I,
)
# A sentence that depends on the previous one must stay next to it.
_DEPENDENT_SENTENCE = re.compile(
    r"^(?:if (?:so|not)|otherwise|then|next|finally|after|instead|however|but|and|or|so|except"
    r"|unless|for (?:example|instance)|in (?:that|this) case|also)\b"
    r"|^(?:\S+ ){0,5}?(?:it|its|this|that|these|those|they|them|their|such)\b",
    re.I,
)
_SENTENCE_ENDINGS = tuple(".!?。\"”')")
_SECTION_START = re.compile(r"^ {0,3}(?:#{1,6} |```|</?[A-Za-z][\w-]*[ >]|[=-]{3,})|:[ \t]*$", re.M)
_STRUCTURED_TEXT = re.compile(r"^(?:[ \t]|[-*•|>]|\d+[.)] )|[{}]|</", re.M)


def optimize_prompt(text: str, model: str | None, tools: Sequence[str]) -> str:
    """Return `text` grouped into sections. Text from the first heading or example is unchanged."""
    opening, formatted_rest = _split_opening(text)
    if len(split_sentences(opening)) < MIN_SENTENCES:
        return text
    sections: dict[str, list[str]] = {name: [] for name in SECTION_TITLES}
    for paragraph in re.split(r"\n\s*\n", opening):
        general_sentences: list[str] = []
        for group in (
            [paragraph] if _STRUCTURED_TEXT.search(paragraph) else _group_sentences(paragraph)
        ):
            name = (
                _classify_section(group, tools)
                if not _STRUCTURED_TEXT.search(group)
                else "instructions"
            )
            (general_sentences if name == "instructions" else sections[name]).append(group)
        sections["instructions"] += [" ".join(general_sentences)] if general_sentences else []
    if not any(groups for name, groups in sections.items() if name != "instructions"):
        return text
    sections["instructions"] += [formatted_rest] if formatted_rest else []
    return "\n\n".join(
        _format_section(name, groups, model) for name, groups in sections.items() if groups
    )


def _split_opening(text: str) -> tuple[str, str]:
    """Split `text` before the paragraph in which the author's own formatting starts."""
    match = _SECTION_START.search(text)
    start = text.rfind("\n\n", 0, match.start()) if match else len(text)
    return text[: max(start, 0)].strip("\n"), text[max(start, 0) :].strip("\n")


def _group_sentences(paragraph: str) -> Iterator[str]:
    """Yield each sentence with those that depend on it. A line wrap does not end a sentence."""
    start, end, is_unpunctuated = 0, 0, "." not in paragraph
    for sentence in split_sentences(paragraph):
        offset = paragraph.index(sentence, end)
        has_ended = paragraph.endswith(_SENTENCE_ENDINGS, 0, end) or (
            is_unpunctuated and sentence[0].isupper()
        )
        if end and has_ended and not _DEPENDENT_SENTENCE.search(sentence):
            yield paragraph[start:end]
            start = offset
        end = offset + len(sentence)
    yield paragraph[start:end]


def _classify_section(text: str, tools: Sequence[str]) -> str:
    if text.lower().startswith(("you are a", "you are the", "you're a")):
        return "instructions"
    if _HARD_CONSTRAINT.search(text):
        return "hard_constraints"
    if any(re.search(rf"\b{re.escape(tool)}\b", text) for tool in tools):
        return "tool_guidance"
    return "output_format" if _OUTPUT_FORMAT.search(text) else "instructions"


def _format_section(name: str, groups: list[str], model: str | None) -> str:
    """Use XML tags for Claude, Markdown for other hosted families, and plain labels otherwise."""
    body = "\n\n".join(groups) if name == "instructions" else "- " + "\n- ".join(groups)
    family = (model or "").lower()
    if "claude" in family:
        return f"<{name}>\n{body}\n</{name}>"
    if re.search(r"gpt|gemini|mistral|deepseek|grok|\bo\d", family):
        return f"# {SECTION_TITLES[name]}\n{body}"
    return body if name == "instructions" else f"{SECTION_TITLES[name]}:\n{body}"
