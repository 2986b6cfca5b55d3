"""Calls a user's sync or async function, and formats its result for the model."""

import asyncio
import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from context_lab.agent.effects import Effect, Effects, resolve_awaitable


def invoke_function(function: Callable[[], Any]) -> Effects[Any]:
    """Run a user's sync or async function. Return its result or its exception."""
    result = yield Effect(
        partial(call_catching_errors, function), partial(_call_catching_errors_async, function)
    )
    return result


def call_catching_errors(function: Callable[[], Any]) -> Any:
    """Call a sync or async function on this thread. Return its result or its exception."""
    try:
        return resolve_awaitable(_consume_generator(function()))
    except Exception as error:
        return error


async def _call_catching_errors_async(function: Callable[[], Any]) -> Any:
    def start_call() -> Any:
        try:
            return _consume_generator(function())
        except Exception as error:  # caught here, because a future cannot hold StopIteration
            return error

    if inspect.iscoroutinefunction(function):
        result = start_call()
    else:
        result = await asyncio.to_thread(start_call)
    try:
        return await result if inspect.isawaitable(result) else result
    except Exception as error:
        return error


def _consume_generator(result: Any) -> Any:
    return list(result) if inspect.isgenerator(result) else result


def format_tool_result(result: Any) -> str:
    """Return the text that the model receives for a tool's return value or exception."""
    if isinstance(result, Exception):
        return replace_surrogates(f"Error: {type(result).__name__}: {result}")
    if isinstance(result, str):
        return replace_surrogates(result)
    try:
        return replace_surrogates(
            json.dumps(result, ensure_ascii=False, default=_convert_to_json_value)
        )
    except TypeError, ValueError, RecursionError:  # invalid JSON keys, or a cycle
        return replace_surrogates(str(result))


def _convert_to_json_value(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    if hasattr(value, "columns") and hasattr(value, "to_dicts"):  # polars
        return value.to_dicts()
    if hasattr(value, "to_json") and hasattr(value, "reset_index"):  # pandas
        has_labeled_index = value.index.names != [None] or value.index.dtype.kind != "i"
        table = value.reset_index(allow_duplicates=True) if has_labeled_index else value
        return json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))
    if hasattr(value, "tolist"):  # numpy
        return value.tolist()
    return to_jsonable_python(value, fallback=str)


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which the SDK cannot encode in this or any later call."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
