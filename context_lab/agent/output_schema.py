"""The schema that an agent's answer must match."""

import json
import re
from typing import Any

import pydantic

from context_lab.agent.tool_schema import build_json_schema, format_validation_error
from context_lab.core import Json
from context_lab.errors import BadInput

_CODE_FENCE = re.compile(r"\A\s*```(?:json)?(.*)```\s*\Z", re.DOTALL)


class OutputSchema:
    """A JSON schema, or any type that pydantic can validate."""

    def __init__(self, output_type: Any) -> None:
        self._adapter: pydantic.TypeAdapter[Any] | None = None
        try:
            if isinstance(output_type, dict):
                self._schema: Json = output_type
                _get_validator_class(output_type).check_schema(output_type)
            else:
                self._schema = build_json_schema(output_type)
                self._adapter = pydantic.TypeAdapter(output_type)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(f"output must be a type or a JSON schema: {cause}") from None
        self._is_wrapped = not _is_object_schema(self._schema)
        request_schema = _wrap_in_object(self._schema) if self._is_wrapped else dict(self._schema)
        self.response_format: Json = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": request_schema},
        }

    def parse_answer(self, text: str) -> Any:
        """Return the validated value of `text`. Raises ValueError if it does not match."""
        data = json.loads(_CODE_FENCE.sub(r"\1", text))
        if self._is_wrapped and isinstance(data, dict) and data.keys() == {"value"}:
            data = data["value"]
        if self._adapter:
            try:
                return self._adapter.validate_json(json.dumps(data))
            except pydantic.ValidationError as error:
                raise ValueError(format_validation_error(error)) from None
        for violation in _get_validator_class(self._schema)(self._schema).iter_errors(data):
            raise ValueError(f"{violation.json_path}: {violation.message}")
        return data


def _is_object_schema(schema: Json) -> bool:
    return bool(schema["type"] == "object") if "type" in schema else "properties" in schema


def _wrap_in_object(schema: Json) -> Json:
    """Return `schema` as the property `value`: providers accept only an object as the root."""
    value_schema = dict(schema)
    definitions: Json = {
        key: value_schema.pop(key) for key in ("$defs", "definitions") if key in schema
    }
    return {
        "type": "object",
        "properties": {"value": value_schema},
        "required": ["value"],
        **definitions,
    }


def _get_validator_class(schema: Json) -> Any:
    from jsonschema.validators import validator_for

    return validator_for(schema)
