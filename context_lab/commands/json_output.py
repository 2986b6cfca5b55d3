"""Convert a result to a JSON value, with its secrets masked."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from context_lab.config import SETTINGS, Config
from context_lab.core import Trace, Window
from context_lab.core.redaction.masking import SecretMasker
from context_lab.views.results.config import PRIVATE_SETTINGS

# The serialized attributes of each result, keyed by class name to avoid importing the class.
JSON_FIELDS = {
    "Window": "trace step agent model status level tokens estimated counted_tokens "
    "reported_tokens budget cost segments",
    "Block": "segment role kind tool tokens hash",
    "Diff": "before after tokens_saved counts rows",
    "DiffRow": "action reason note before after",
    "Fact": "kind step kept",
    "Facts": "values constraints expected",
    "Blame": "entered left source action reason cut_at summariser verdict sightings",
    "Replay": "config tokens cost facts_kept facts recorded_tokens recorded_cost recorded_facts "
    "compactions paybacks wont_fit skipped caveat windows",
    "Sweep": "best table recorded caveat",
    "Finding": "cause symptom severity evidence advice settings effect tokens cost trace step",
    "Check": "passed failures measures",
    "Result": "text stopped trace",
    "Tuner": "replay",
}
# The attributes that contain message text, by class name.
TEXT_FIELDS = {
    "Fork": ("original", "answer"),
    "Memory": ("user", "topic", "text"),
    "Result": ("text",),
    "Why": ("answer",),
}


def convert_to_json(result: Any, masker: SecretMasker, *, include_text: bool = True) -> Any:
    """Return a JSON object or array. A trace includes its windows, and a window its blocks.

    Without `include_text`, the fields and settings that contain message text are null.
    """
    convert = _JsonConverter(masker, include_text).convert_value
    if isinstance(result, Trace):
        return {**convert(result), "windows": convert(list(result))}
    if isinstance(result, Window):
        return {**convert(result), "blocks": convert(result.blocks)}
    if isinstance(result, Config):
        return convert(Config(**{name: getattr(result, name) for name in SETTINGS}))
    data = convert(result)
    if hasattr(result, "problems"):
        return {"traces": data, "problems": convert(result.problems)}
    if isinstance(data, dict | list):
        return data
    return {"path" if isinstance(result, os.PathLike) else "result": data}


@dataclasses.dataclass(frozen=True)
class _JsonConverter:
    """Recursively converts results to JSON values, masking every string."""

    masker: SecretMasker
    include_text: bool

    def convert_value(self, value: Any) -> Any:
        class_name = type(value).__name__
        if isinstance(value, float) and not math.isfinite(value):
            return None
        if isinstance(value, int | float | None):
            return value
        if isinstance(value, Trace):
            return self.convert_value(_summarize_trace(value))
        if isinstance(value, Config):
            return self.convert_value(value.to_dict())
        if class_name == "DataFrame":
            return self.convert_value(_parse_rows(value))
        if class_name in JSON_FIELDS:
            return self._convert_attributes(value, JSON_FIELDS[class_name].split())
        if dataclasses.is_dataclass(value):
            return self._convert_attributes(
                value, [field.name for field in dataclasses.fields(value)]
            )
        if isinstance(value, Mapping):
            return {
                self.masker.mask_text(str(key)): self._convert_field(item, key in PRIVATE_SETTINGS)
                for key, item in value.items()
            }
        if isinstance(value, Sequence) and not isinstance(value, str):
            return [self.convert_value(item) for item in value]
        return self.masker.mask_text(str(value))

    def _convert_attributes(self, value: Any, names: list[str]) -> dict[str, Any]:
        text_fields = TEXT_FIELDS.get(type(value).__name__, ())
        return {
            name: self._convert_field(getattr(value, name), name in text_fields) for name in names
        }

    def _convert_field(self, value: Any, is_text: bool) -> Any:
        return None if is_text and value and not self.include_text else self.convert_value(value)


def _summarize_trace(trace: Trace) -> dict[str, Any]:
    return {
        "id": trace.id,
        "name": trace.name,
        "steps": len(trace),
        "tokens": trace.tokens,
        "peak_tokens": max((window.tokens for window in trace), default=0),
        "cost": trace.cost,
    }


def _parse_rows(frame: Any) -> Any:
    options = {"date_format": "iso", "double_precision": 15, "default_handler": str}
    return json.loads(frame.to_json(orient="records", **options))
