"""Wraps plain functions as tools, and parses the tool calls of a model."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload

from context_lab.core import Json
from context_lab.errors import BadInput

if TYPE_CHECKING:
    from context_lab.agent.tool_schema import ToolSignature

ToolFunction = Callable[..., Any]
QUESTION_SENT_TEXT = "The question was put to the user."


@dataclass(frozen=True, repr=False)
class Tool:
    """A function that a model may call. It can still be called like the function."""

    function: ToolFunction
    name: str
    description: str | None = None
    # True, or a predicate on the arguments, if the user must approve a call.
    approval: bool | Callable[..., bool] = False
    background: bool = False  # the agent loop continues while it runs
    # The users who may call it, or a predicate on the user. None allows everyone.
    users: Collection[str] | Callable[[str | None], bool] | None = None
    yields_effects: bool = False  # the function yields effects, which the agent loop performs
    reason: str | None = None  # the setting that adds it, if the user did not

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @cached_property
    def signature(self) -> ToolSignature:
        from context_lab.agent.tool_schema import ToolSignature

        try:
            return ToolSignature(self.function)
        except (TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(f"The signature of tool {self.name} cannot be read: {cause}") from None

    @cached_property
    def schema(self) -> Json:
        """The tool's definition in a Chat Completions request."""
        description = self.description or self.signature.description
        description_field = {"description": description} if description else {}
        function = {
            "name": self.name,
            **description_field,
            "parameters": self.signature.build_schema(),
        }
        return {"type": "function", "function": function}

    def is_available_to(self, user: str | None) -> bool:
        if self.users is None:
            return True
        return bool(self.users(user)) if callable(self.users) else user in self.users

    def requires_approval(self, args: list[Any], kwargs: Json) -> bool:
        return bool(self.approval(*args, **kwargs) if callable(self.approval) else self.approval)


@overload
def tool(function: ToolFunction, /, **options: Any) -> Tool: ...
@overload
def tool(**options: Any) -> Callable[[ToolFunction], Tool]: ...
def tool(
    function: ToolFunction | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: bool | Callable[..., bool] = False,
    background: bool = False,
    users: Collection[str] | Callable[[str | None], bool] | None = None,
    **unknown: Any,
) -> Tool | Callable[[ToolFunction], Tool]:
    """Wrap a function with options that its signature cannot express.

    `approval` is True, or a predicate on the call's arguments. `background` lets the loop continue
    while the tool runs. `users` lists who may use it, or is a predicate on the user.
    """
    if unknown:
        option_names = "name, description, approval, background and users"
        raise BadInput(
            f"A tool has no option {next(iter(unknown))!r}: its options are {option_names}."
        )
    allowed_users = (users,) if isinstance(users, str) else users

    def wrap_function(function: ToolFunction) -> Tool:
        base = function if isinstance(function, Tool) else Tool(function, "")
        # An existing tool keeps the options that are not passed, above all its restrictions.
        return replace(
            base,
            name=_resolve_tool_name(base.function, name or base.name),
            description=description or base.description,
            approval=approval or base.approval,
            background=background or base.background,
            users=base.users if allowed_users is None else allowed_users,
        )

    return wrap_function if function is None else wrap_function(function)


def _resolve_tool_name(function: ToolFunction, name: str | None) -> str:
    if not callable(function):
        raise BadInput(f"A tool is a function, not a {type(function).__name__}.")
    unwrapped = function.func if isinstance(function, partial) else function
    name = name or str(getattr(unwrapped, "__name__", type(unwrapped).__name__))
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise BadInput(
            f"{name!r} cannot name a tool: use up to 64 ASCII letters, digits, _ and -, "
            "as in tool(function, name='lookup')."
        )
    return name


def index_tools(functions: Iterable[ToolFunction]) -> dict[str, Tool]:
    """Return `functions` as tools by name. Raises BadInput for a duplicate name."""
    tools: dict[str, Tool] = {}
    for function in functions:
        wrapped = function if isinstance(function, Tool) else tool(function)
        if tools.setdefault(wrapped.name, wrapped) is not wrapped:
            raise BadInput(
                f"Two tools are named {wrapped.name}: rename one with tool(f, name=...)."
            )
    return tools


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool call from the model. `raw_arguments` is its argument text, unparsed."""

    name: str
    id: str = field(repr=False)
    raw_arguments: str = field(repr=False)

    @classmethod
    def parse_all(cls, message: Json) -> tuple[ToolCall, ...]:
        """Return the tool calls of a Chat Completions message."""
        calls = ((call["id"], call.get("function", {})) for call in message.get("tool_calls") or ())
        return tuple(
            cls(function.get("name", ""), call_id, function.get("arguments") or "{}")
            for call_id, function in calls
        )

    @property
    def arguments(self) -> Json:
        """The parsed arguments. Raises ValueError unless they are a JSON object."""
        try:
            arguments = json.loads(self.raw_arguments, strict=False)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"they are not JSON ({error})") from None
        if not isinstance(arguments, dict | None):
            raise ValueError("they must be a JSON object")
        return arguments or {}


def ask_user(question: str) -> str:
    """Ask the user for something that you need and cannot look up."""
    return QUESTION_SENT_TEXT
