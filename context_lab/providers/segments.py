"""Assign each part of a request to a segment, such as instructions, history or tools."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from context_lab.core import BlockKind, Segment
from context_lab.providers.parts import MessagePart

BUILTIN_TAGS: dict[str, Segment] = {"<knowledge>": "knowledge", "<memory>": "memory"}
SEGMENT_BY_KIND: dict[BlockKind, Segment] = {
    "call": "tool_calls",
    "result": "tool_results",
    "reasoning": "reasoning",
    "tool": "tools",
    "framing": "tools",
    "format": "instructions",
}
SEGMENT_BY_ROLE: dict[str, Segment] = {"system": "instructions", "tool": "tool_results"}


class Segmenter:
    """Assigns segments to parts by kind, by role and by the `segment_rules` setting."""

    def __init__(self, rules: Mapping[Segment, Sequence[str]]) -> None:
        segment_by_rule = {rule: segment for segment in rules for rule in rules[segment]}
        tags = {
            rule: segment_by_rule[rule]
            for rule in segment_by_rule
            if re.fullmatch(r"<[\w:.-]+>", rule)
        }
        self._segment_by_tag = {
            tag[1:-1]: segment for tag, segment in {**BUILTIN_TAGS, **tags}.items()
        }
        self._opening_tag_pattern = re.compile(
            rf"<({'|'.join(map(re.escape, self._segment_by_tag))})(?: [^<>]*)?>"
        )
        self._patterns = [
            (re.compile(rule), segment_by_rule[rule])
            for rule in segment_by_rule
            if rule not in tags
        ]

    def split_part(self, role: str, part: MessagePart) -> list[tuple[Segment, MessagePart]]:
        """Return `part` with its segment, or several parts of one path if tags divide its text."""
        if part.kind != "text":
            default_segment: Segment = (
                "tool_results" if part.call_id else SEGMENT_BY_ROLE.get(role, "history")
            )
            return [(SEGMENT_BY_KIND.get(part.kind, default_segment), part)]
        segment = SEGMENT_BY_ROLE.get(role, "history")
        for pattern, pattern_segment in self._patterns:
            if pattern.search(part.text):
                segment = pattern_segment
                break
        if "<" not in part.text or not self._opening_tag_pattern.search(part.text):
            return [(segment, part)]
        return [
            (name, replace(part, text=text)) for name, text in self._iter_spans(part.text, segment)
        ]

    def _iter_spans(self, text: str, default_segment: Segment) -> Iterator[tuple[Segment, str]]:
        """Yield (segment, text) for each tagged span of `text`, and for the text between them."""
        offset, unclosed_tags = 0, set()
        for tag in self._opening_tag_pattern.finditer(text):
            if tag.start() < offset or tag[1] in unclosed_tags:
                continue
            if (end := text.find(f"</{tag[1]}>", tag.end())) < 0:
                unclosed_tags.add(tag[1])
                continue
            if text[offset : tag.start()].strip():
                yield default_segment, text[offset : tag.start()]
                offset = tag.start()
            end += len(tag[1]) + 3  # the closing tag: its name, "</" and ">"
            end = len(text) if text[end:].isspace() else end
            yield self._segment_by_tag[tag[1]], text[offset:end]
            offset = end
        if offset < len(text):
            yield default_segment, text[offset:]


DEFAULT_SEGMENTER = Segmenter({})
