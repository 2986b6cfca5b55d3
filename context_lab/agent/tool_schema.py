"""Builds a JSON schema from a function's signature and docstring, and validates arguments."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from context_lab.core import Json


class _CompactSchemaGenerator(GenerateJsonSchema):
    """Omits titles, which repeat the field names and cost tokens at every step."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        return {}  # for example a DataFrame, which is passed as a variable

    def emit_warning(self, kind: Any, detail: str) -> None:
        pass


class ToolSignature:
    """The description and the parameters of a tool's function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        unwrapped = _unwrap_function(function)
        docstring = docstring_parser.parse(inspect.getdoc(unwrapped) or "")
        self.description = (docstring.description or "").strip()
        self._parameter_descriptions = {
            parameter_doc.arg_name: parameter_doc.description for parameter_doc in docstring.params
        }
        all_parameters = inspect.signature(function).parameters.values()
        self._bound_keywords = function.keywords if isinstance(function, partial) else {}
        named_parameters = (
            parameter
            for parameter in all_parameters
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        )
        self._parameters = [
            parameter
            for parameter in named_parameters
            if parameter.name not in self._bound_keywords
        ]
        self._accepts_kwargs = any(
            parameter.kind is parameter.VAR_KEYWORD for parameter in all_parameters
        )
        self._arguments_model = self._create_arguments_model(unwrapped)

    def _create_arguments_model(self, function: Callable[..., Any]) -> type[pydantic.BaseModel]:
        # Fields are named by position, because pydantic reserves names such as `schema` and `_id`.
        fields: dict[str, Any] = {
            f"p{index}": (_resolve_annotation(parameter, function), _create_field(parameter))
            for index, parameter in enumerate(self._parameters)
        }
        model_config = pydantic.ConfigDict(
            arbitrary_types_allowed=True,
            coerce_numbers_to_str=True,
            extra="allow" if self._accepts_kwargs else "forbid",
        )
        return pydantic.create_model("arguments", __config__=model_config, **fields)

    def build_schema(self) -> Json:
        """Return the JSON schema of the parameters."""
        schema = build_json_schema(self._arguments_model)
        schema.pop("title")
        if not self._accepts_kwargs:
            del schema["additionalProperties"]
        for name, parameter in schema["properties"].items():
            if description := self._parameter_descriptions.get(name):
                parameter.setdefault("description", " ".join(description.split()))
        return schema

    def bind_arguments(self, arguments: Json) -> tuple[list[Any], Json]:
        """Return `arguments` as positional and keyword arguments of the declared types.

        Raises ValueError if they are invalid.
        """
        for name in arguments.keys() & self._bound_keywords:
            raise ValueError(f"{name}: there is no such argument")
        try:
            validated = self._arguments_model.model_validate(arguments)
        except pydantic.ValidationError as error:
            raise ValueError(format_validation_error(error)) from None
        values = [
            (parameter, getattr(validated, f"p{index}"))
            for index, parameter in enumerate(self._parameters)
        ]
        keywords = {
            parameter.name: value
            for parameter, value in values
            if parameter.kind is not parameter.POSITIONAL_ONLY
        }
        positional = [
            value for parameter, value in values if parameter.kind is parameter.POSITIONAL_ONLY
        ]
        return positional, keywords | (validated.model_extra or {})


def build_json_schema(value_type: Any) -> Json:
    return pydantic.TypeAdapter(value_type).json_schema(schema_generator=_CompactSchemaGenerator)


def format_validation_error(error: pydantic.ValidationError) -> str:
    problems = (
        (".".join(map(str, detail["loc"])), detail["msg"]) for detail in error.errors()[:10]
    )
    return "; ".join(
        f"{location}: {message}" if location else message for location, message in problems
    )


def _unwrap_function(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, partial):
        function = function.func
    innermost: Callable[..., Any] = inspect.unwrap(function)
    return innermost


def _create_field(parameter: inspect.Parameter) -> Any:
    default = ... if parameter.default is parameter.empty else parameter.default
    # pydantic copies a default value, but not the result of a factory.
    if default is ... or isinstance(default, str | int | float | bool | None):
        return pydantic.Field(default, alias=parameter.name)
    return pydantic.Field(default_factory=lambda: default, alias=parameter.name)


def _resolve_annotation(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Resolve one annotation separately, so that an undefined name affects no other parameter."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = type("holder", (), {"__annotations__": {"value": parameter.annotation}})
    namespace = getattr(function, "__globals__", {})
    try:
        return get_type_hints(holder, namespace, {}, include_extras=True)["value"]
    except NameError:
        return Any
