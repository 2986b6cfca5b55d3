"""Request fields for a model's reasoning mode, and the planning prompt for other models."""

import re

from context_lab.core import Json

PLANNING_PROMPT = (
    "Do not answer yet. Think first: write a short plan of what is asked, what you already know "
    "and which steps remain."
)
_REASONING_MODEL = re.compile(r"o(?!1-mini|1-preview)[1-9]|gpt-oss|gemini-(?:2\.5|[3-9])")
_GPT_VERSION = re.compile(r"gpt-([5-9](?:\.\d+)?)(?!.*chat)")
_ALWAYS_REASONING_MODEL = re.compile(r"gpt-[6-9].*-astra|gpt-6\.\d+-sol")
_FIXED_EFFORT_MODEL = re.compile(r"gpt-5\.\d+-chat")


def get_reasoning_fields(model: str, *, enforce: bool, has_tools: bool) -> Json:
    """Return the request fields that control the reasoning mode of `model`.

    On Chat Completions, GPT models from 5.2 reject `reasoning_effort` together with tools, and from
    5.6 reject tools unless it is "none". Models that always reason reject "none", so they accept
    tools only through a gateway that forwards the call to the Responses API.
    """
    name = model.lower().rpartition("/")[2]
    version = float(match[1]) if (match := _GPT_VERSION.match(name)) else 0.0
    if has_tools and version >= 5.2 and not _ALWAYS_REASONING_MODEL.match(name):
        return {"reasoning_effort": "none"} if version >= 5.6 else {}
    can_reason = version or _REASONING_MODEL.match(name)
    return {"reasoning_effort": "medium"} if enforce and can_reason else {}


def remove_unsupported_max_tokens(request: Json) -> Json:
    """Return `request` without `max_tokens` if its model is a reasoning model.

    Such a model rejects the field, and could spend all of a low limit on reasoning.
    """
    model = request["model"]
    if _FIXED_EFFORT_MODEL.search(model) or get_reasoning_fields(
        model, enforce=True, has_tools=False
    ):
        return {key: value for key, value in request.items() if key != "max_tokens"}
    return request


def is_reasoning_enabled(request: Json) -> bool:
    return request.get("reasoning_effort") not in (None, "none", "minimal")
