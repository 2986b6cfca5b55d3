"""Grammars that constrain the model's output to text, a plan of calls or a JSON schema."""

import json
import re
from collections.abc import Sequence

from context_lab.core import Json

MAX_PLANNED_CALLS = 4
# Plain text that neither starts like JSON nor contains a `<tool_call>` tag.
TEXT_GRAMMAR = r'root ::= [^<[{" \n] ([^<] | "<" " "* ([^t ] | "t" [^o]))*'

_JSON_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# The names of the parameters whose value must occur in the conversation.
_IDENTIFIER_NAME = re.compile(r"(^|_)(id|uuid|sku|isbn|email|url|ref|reference)$|_(number|no)$")
_WORD = re.compile(r"#?\w(?:[\w@./:+?=&%~-]*\w)?")
_IDENTIFIER_VALUE = re.compile(r"[\d_@]|\w[./-]\w|^[A-Z]{2,}$")
_MAX_CHOICES = 400  # candidate values per identifier parameter


def build_json_grammar(schema: Json, prefix: str = "") -> str:
    """Return an llguidance grammar for the literal `prefix`, then JSON that matches `schema`."""
    literal = json.dumps(prefix) if prefix else ""
    return f"%llguidance {{}}\nstart: {literal} {_build_json_rule(schema)}"


def build_question_grammar(argument: str) -> str:
    """Return a grammar that forces a question to the user for the missing `argument`."""
    opening = f"Could you give me the {_to_snake_case(argument).replace('_', ' ')}"
    return f'root ::= {json.dumps(opening)} [^?\\n]{{0,80}} "?"'


def build_plan_grammar(tools: Sequence[Json]) -> str:
    """Return a grammar for a list of calls, from the first name to the closing bracket."""
    openings = [json.dumps(f'{tool["name"]}", "arguments": ') for tool in tools]
    calls = " | ".join(f'{opening} a{index} "}}"' for index, opening in enumerate(openings))
    separator = json.dumps(', {"name": "')
    return "\n".join(
        [
            "%llguidance {}",
            f'start: call ({separator} call){{0,{MAX_PLANNED_CALLS - 1}}} "]"',
            f"call: {calls}",
            *(
                f"a{index}: {_build_json_rule(get_closed_schema(tool))}"
                for index, tool in enumerate(tools)
            ),
        ]
    )


def get_closed_schema(tool: Json) -> Json:
    """Return the parameter schema of `tool`, with additional properties disallowed."""
    return {"type": "object", "additionalProperties": False, **(tool.get("parameters") or {})}


def build_grounded_schema(tool: Json, text: str) -> tuple[Json, str | None]:
    """Return the schema of `tool` with each identifier restricted to those in `text`.

    An unconstrained small model invents identifiers. The second value is the name of a required
    identifier that has no candidate in `text`, or None.
    """
    schema, identifiers_in_text = get_closed_schema(tool), extract_identifiers(text)
    properties = dict(schema.get("properties", {}))
    for name, value in list(properties.items()):
        if _is_identifier(name, value):
            if choices := _filter_candidates(identifiers_in_text, name, value):
                properties[name] = {"enum": choices}
            elif name in schema.get("required", ()):
                return schema, name
            else:
                del properties[name]
    return schema | {"properties": properties}, None


def satisfies_grounded_schema(arguments: Json, schema: Json) -> bool:
    """Return whether `arguments`, valid for a tool's schema, meet its grounded `schema`."""
    properties = schema["properties"]
    return all(
        name in properties and value in properties[name].get("enum", [value])
        for name, value in arguments.items()
    )


def extract_identifiers(text: str) -> list[str]:
    """Return the words of `text` that could identify a record, last first."""
    words = [word for word in reversed(_WORD.findall(text)) if _IDENTIFIER_VALUE.search(word)]
    spellings = (spelling for word in words for spelling in (word.lstrip("#"), word))
    return list(dict.fromkeys(spellings))[:_MAX_CHOICES]


def _is_identifier(name: str, schema: object) -> bool:
    if not isinstance(schema, dict) or "enum" in schema:
        return False
    is_scalar = schema.get("type") in ("string", "integer")
    return is_scalar and bool(_IDENTIFIER_NAME.search(_to_snake_case(name)))


def _to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _filter_candidates(words: list[str], name: str, schema: Json) -> list[str] | list[int]:
    if schema["type"] == "integer":
        return [int(word) for word in words if word.isdecimal()]
    return (
        [word for word in words if "@" in word] if _to_snake_case(name).endswith("email") else words
    )


def _build_json_rule(schema: Json) -> str:
    return "%json " + json.dumps(schema | {"x-guidance": _JSON_SPACING | {"lenient": True}})
