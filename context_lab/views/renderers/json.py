"""Render a page as the front end's payload, whose types are in extension/src/model/payload.ts."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any
from weakref import WeakKeyDictionary

from context_lab.core import Json
from context_lab.core.redaction.masking import SecretMasker
from context_lab.lab import Lab
from context_lab.views.page import (
    Chart,
    Columns,
    Controls,
    Gauge,
    Inspector,
    Page,
    PagePart,
    Timeline,
)
from context_lab.views.renderers.plotly import build_timeline_figure
from context_lab.views.renderers.static_parts import describe_utilization
from context_lab.views.text_policy import TextPolicy, serialize_text_part
from context_lab.views.theme import THEME
from context_lab.views.trace_analysis import get_trace_analysis
from context_lab.views.trace_payload import TracePayload, omit_empty_fields

# The fields of a trace payload or chart that can contain user text, and so are masked. Others are
# ids or enumerations.
_LABEL_FIELDS = frozenset(
    {"agent", "broke", "cell", "name", "note"} | {"hovertext", "text", "ticktext", "x", "y"}
)
_trace_payloads: WeakKeyDictionary[Inspector, TracePayload] = WeakKeyDictionary()


def get_trace_payload(inspector: Inspector, lab: Lab | None = None) -> TracePayload:
    """Return the cached payload for `inspector`."""
    if inspector not in _trace_payloads:
        _trace_payloads[inspector] = TracePayload(inspector, get_trace_analysis(inspector, lab))
    return _trace_payloads[inspector]


def iterate_text_limits(page: Page, lab: Lab | None, max_characters: int) -> Iterator[int]:
    """Yield, largest first, per-block text limits under which `page` fits `max_characters`."""
    lengths = [
        len(text)
        for inspector in page.inspectors
        for text in get_trace_payload(inspector, lab).texts.values()
    ]
    for limit in (200_000, 20_000, 4_000, 800, 160, 40):
        if sum(min(length, limit) for length in lengths) <= max_characters:
            yield limit


class JsonRenderer:
    """Serializes a page under `policy`, with up to `max_text_length` characters per block."""

    def __init__(
        self, policy: TextPolicy, lab: Lab | None = None, max_text_length: int = 0
    ) -> None:
        self.policy, self.lab, self._max_text_length = policy, lab, max_text_length

    def render_page(self, page: Page) -> Json:
        match page.parts:
            case []:
                return {"look": THEME}
            case [Inspector() as inspector] if not page.title:
                return {"look": THEME, "recording": self.render_inspector(inspector)}
        title = self.policy.sanitize_text(page.title)
        return {"look": THEME, "page": {"title": title, "parts": self._render_parts(page)}}

    def render_inspector(self, inspector: Inspector) -> Json:
        trace_payload, policy = get_trace_payload(inspector, self.lab), self.policy
        metadata: Json = trace_payload.metadata | {
            "name": policy.sanitize_text(trace_payload.metadata["name"])
        }
        if policy.masker and policy.masker.secrets:
            metadata = _mask_labels(metadata, policy.masker)
            metadata["blocks"] = [
                # Index 3 of a block's row is its tool name.
                [*row[:3], row[3] and policy.sanitize_text(row[3]), *row[4:]]
                for row in metadata["blocks"]
            ]
        if policy.include_quotes and inspector.search:
            metadata["focus"] = metadata["focus"] | {
                "search": policy.sanitize_text(inspector.search.text)
            }
        if policy.include_quotes and (limit := self._max_text_length):
            metadata["texts"] = {
                block_id: policy.truncate_text(text, limit)
                for block_id, text in trace_payload.texts.items()
            }
        return metadata

    def render_chart(self, label: str, figure: Any) -> Json:
        figure_data = json.loads(json.dumps(figure), parse_constant=lambda _: None)
        if self.policy.masker and self.policy.masker.secrets:
            figure_data = _mask_labels(figure_data, self.policy.masker)
        return {
            "type": "chart",
            "label": self.policy.sanitize_text(label),
            "figure": {"layout": {}} | figure_data,
        }

    def _render_parts(self, container: Page | Columns) -> list[Json]:
        return [rendered for part in container.parts if (rendered := self._render_part(part))]

    def _render_part(self, part: PagePart) -> Json | None:
        match part:
            case Inspector():
                return {"type": "inspector", "recording": self.render_inspector(part)}
            case Columns():
                return {"type": "columns", "parts": self._render_parts(part)}
            case Controls(controls):
                fields = [
                    omit_empty_fields(**asdict(control)) | {"value": control.value}
                    for control in controls
                ]
                return {"type": "controls", "controls": fields}
            case Chart(label, figure):
                return self.render_chart(label, figure)
            case Timeline(label):
                return self.render_chart(label, build_timeline_figure(part))
            case Gauge(window):
                return {"type": "note", "text": describe_utilization(window), "tone": "plain"}
        return serialize_text_part(part, self.policy)


def _mask_labels(value: Any, masker: SecretMasker, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _mask_labels(item, masker, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask_labels(item, masker, name) for item in value]
    return masker.mask_text(value) if isinstance(value, str) and name in _LABEL_FIELDS else value
