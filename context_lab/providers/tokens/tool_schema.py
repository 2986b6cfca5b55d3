"""Render tools and output schemas as OpenAI's models read them: TypeScript types and JSON."""

from typing import Any

from context_lab.core import Json
from context_lab.providers.parts import dump_strict_json

NAMESPACE_START = "# Tools\n\n## functions\n\nnamespace functions {\n\n"
NAMESPACE_END = "} // namespace functions"
MAX_REFERENCES = 2000  # per tool; nested references can double the text at every level
# The JSON Schema keywords that are left out of a rendered output schema.
OMITTED_KEYWORDS = frozenset(
    {"required", "additionalProperties", "default", "format", "pattern", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"minLength", "maxLength", "minItems", "maxItems"}
)
# Their values map names to schemas, so those keys are never omitted as keywords.
SCHEMA_MAP_KEYWORDS = ("properties", "$defs", "definitions")


def render_function(tool: Json) -> str:
    """Return the TypeScript declaration of `tool`, with its description as a comment."""
    lines = str(tool.get("description") or "").split("\n")
    comment = "".join(f"// {line.strip()}\n" for line in lines if line.strip())
    schema = tool.get("parameters") or tool.get("input_schema")
    parameters = ""
    if isinstance(schema, dict) and schema.get("properties"):
        parameters = f"_: {_render_comment(schema)}{_TypeRenderer(schema).render_type(schema)}"
    return f"{comment}type {tool.get('name')} = ({parameters}) => any;\n\n"


def render_response_format(response_format: Json) -> str:
    comment = f"// {response_format['description']}\n" if response_format.get("description") else ""
    schema = dump_strict_json(_remove_omitted_keywords(response_format.get("schema")))
    return f"# Response Formats\n\n## {response_format.get('name')}\n\n{comment}{schema}"


def _remove_omitted_keywords(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_remove_omitted_keywords(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: {name: _remove_omitted_keywords(item) for name, item in value.items()}
        if key in SCHEMA_MAP_KEYWORDS and isinstance(value, dict)
        else _remove_omitted_keywords(value)
        for key, value in schema.items()
        if key not in OMITTED_KEYWORDS
    }


def _render_comment(schema: Json) -> str:
    texts = [schema[key] for key in ("title", "description") if isinstance(schema.get(key), str)]
    return "//\n".join(
        "".join(f"// {line}\n" for line in text.strip().split("\n")) for text in texts if text
    )


class _TypeRenderer:
    """Renders the types of one schema, with its references inlined."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self.active_references: set[str] = set()
        self.remaining_references = MAX_REFERENCES

    def render_type(self, schema: Any) -> str:
        if not isinstance(schema, dict):
            return "any"
        if isinstance(schema.get("$ref"), str):
            return self._render_reference(schema["$ref"])
        for key in ("anyOf", "oneOf", "allOf"):
            if isinstance(schema.get(key), list):
                return " | ".join(map(self.render_type, schema[key]))
        if isinstance(schema.get("enum"), list):
            return " | ".join(map(dump_strict_json, schema["enum"]))
        if "const" in schema:
            return dump_strict_json(schema["const"])
        schema_type = schema.get("type") or ("object" if "properties" in schema else "any")
        type_names = (
            dict.fromkeys(map(str, schema_type))
            if isinstance(schema_type, list)
            else [str(schema_type)]
        )
        return " | ".join(self._render_named_type(type_name, schema) for type_name in type_names)

    def _render_named_type(self, type_name: str, schema: Json) -> str:
        if type_name == "array":
            item = self.render_type(schema.get("items"))
            return f"Array<\n{item}\n>" if "{" in item else f"{item}[]"
        if (
            type_name == "object"
            and isinstance(schema.get("properties"), dict)
            and schema["properties"]
        ):
            return self._render_object(schema)
        return "number" if type_name == "integer" else type_name

    def _render_object(self, schema: Json) -> str:
        required = schema["required"] if isinstance(schema.get("required"), list) else ()
        fields, lines = [], []
        for name, property_schema in schema["properties"].items():
            field = f"{name}{'' if name in required else '?'}: {self.render_type(property_schema)}"
            annotations = {}
            if isinstance(property_schema, dict):
                annotations = self._resolve_reference(property_schema.get("$ref")) | property_schema
            line = f"{_render_comment(annotations)}{_render_format_comment(annotations)}{field},"
            if "default" in annotations:
                line += f" // default: {dump_strict_json(annotations['default'])}"
            fields.append(field)
            lines.append(f"{line}\n")
        body = "".join(lines)
        if "// " in body or body.count("\n") > len(lines):
            return f"{{\n{body}}}"
        return f"{{ {', '.join(fields)} }}"

    def _render_reference(self, reference: str) -> str:
        if reference in self.active_references or self.remaining_references <= 0:
            return "any"
        self.remaining_references -= 1
        self.active_references.add(reference)
        rendered = self.render_type(self._resolve_reference(reference))
        self.active_references.discard(reference)
        return rendered

    def _resolve_reference(self, reference: Any) -> Json:
        target: Any = self.root if isinstance(reference, str) else None
        for key in str(reference).split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return target if isinstance(target, dict) else {}


def _render_format_comment(schema: Json) -> str:
    options = schema["anyOf"] if isinstance(schema.get("anyOf"), list) else ()
    formats = (
        item["format"] for item in (schema, *options) if isinstance(item, dict) and "format" in item
    )
    return next((f"// format: {name}\n" for name in formats), "")
