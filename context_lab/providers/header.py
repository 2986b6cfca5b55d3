"""Parse a request's header: the instructions, tools and output schema outside its messages."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from context_lab.core import Block, Json
from context_lab.core.redaction.credentials import mask_credentials
from context_lab.providers.message_parser import create_block, validate_part
from context_lab.providers.parts import iter_objects
from context_lab.providers.segments import Segmenter
from context_lab.providers.tokens import TokenCounter


class RequestHeader(NamedTuple):
    """The parsed header of a request: its instructions, tools and output schema.

    `system_suffix` is the last characters of the system message that precedes the header, or None
    if there is none. It affects the token count; see `TokenCounter.count_header`.
    """

    fields: Json  # the request's fields that are in `Api.header_keys`
    system_suffix: str | None = None
    blocks: tuple[Block, ...] = ()
    segment_tokens: Mapping[str, int] = {}

    @property
    def has_hosted_tool(self) -> bool:
        """Whether the provider runs one of the tools, whose prompt is not in the request."""
        if "tools" not in self.fields:
            return False
        tools = iter_objects(self.fields["tools"])
        return any(tool.get("type") not in (None, "function") for tool in tools)


EMPTY_HEADER = RequestHeader({})


def parse_header(
    fields: Json, counter: TokenCounter, segmenter: Segmenter, system_suffix: str | None
) -> RequestHeader:
    """Parse the header `fields` of a request and count their tokens."""
    masked_fields = mask_credentials(fields)  # the model never reads them, and reports show blocks
    parts, segment_by_part_id = [], {}
    for part in counter.api.parse_header_parts(masked_fields):
        validate_part(part)
        for segment, segment_part in segmenter.split_part("system", part):
            parts.append(segment_part)
            segment_by_part_id[id(segment_part)] = segment
    blocks = []
    for part, tokens in counter.count_header(parts, masked_fields, system_suffix):
        # The counter may add parts for the provider's hidden prompts.
        segment = segment_by_part_id.get(id(part)) or segmenter.split_part("system", part)[0][0]
        blocks.append(create_block(segment, "system", part, tokens))
    return RequestHeader(fields, system_suffix, tuple(blocks), sum_by_segment(blocks))


def sum_by_segment(blocks: Iterable[Block]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for block in blocks:
        totals[block.segment] = totals.get(block.segment, 0) + block.tokens
    return totals
