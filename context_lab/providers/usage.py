"""Determine what a call was billed for, and whether it overflowed the context window."""

import re
from dataclasses import replace

from context_lab.core import Call, Json, Usage
from context_lab.providers.apis import APIS
from context_lab.providers.parts import iter_objects
from context_lab.providers.usage_fields import parse_anthropic_usage

_OVERFLOW_PATTERN = re.compile(
    r"context[_ ]length[_ ]exceeded|exceed_context_size|request_too_large|prompt is too long"
    r"|input is too long|maximum (?:context|prompt|model) length|too many input tokens"
    r"|exceeds? (?:the )?(?:\w+ |model's ){0,3}context (?:window|size|limit|length)"
    r"|input token count .{0,30}exceeds|reduce the length of the messages"
    r"|input tokens exceed the configured limit|context_?window_?exceeded",
    re.IGNORECASE,
)


def get_call_usage(call: Call, reply_tokens: int) -> Usage:
    """Return the usage of `call`, with an implausible output count replaced by an estimate.

    A log may contain the output count of a stream's first event, which is only a few tokens.
    """
    usage = APIS[call.api].parse_usage(call.response)
    is_imported = call.labels.source is not None and usage.output is not None
    # Implausible: less than about half of the reply's local count.
    if is_imported and 2 * (usage.output or 0) + 10 < reply_tokens:
        return replace(usage, output=reply_tokens, output_estimated=True)
    return usage


def parse_additional_usage(response: Json | None) -> list[tuple[str | None, Usage]]:
    """Return the model and usage of the compaction and advisor calls that the totals exclude."""
    fields = response.get("usage") if isinstance(response, dict) else None
    iterations = fields.get("iterations") if isinstance(fields, dict) else None
    return [
        (item["model"] if isinstance(item.get("model"), str) else None, parse_anthropic_usage(item))
        for item in iter_objects(iterations)
        if item.get("type") in ("compaction", "advisor_message")
    ]


def get_billing_terms(call: Call) -> tuple[tuple[str, str], ...]:
    """Return the service tier, speed and batch mode of `call`, as genai-prices names them."""
    terms = []
    if isinstance(response := call.response, dict):
        if isinstance(service_tier := response.get("service_tier"), str):
            terms.append(("service_tier", service_tier))
        if isinstance(usage := response.get("usage"), dict) and isinstance(usage.get("speed"), str):
            terms.append(("speed", usage["speed"]))
    if call.labels.extra.get("batch"):
        terms.append(("processing", "batch"))
    return tuple(terms)


def is_overflow_error(response: Json | None) -> bool:
    """Return whether `response` rejects a request for exceeding the context window."""
    if not isinstance(response, dict):
        return False
    error = response.get("error") or response.get("message") or response.get("detail")
    return bool(error and _OVERFLOW_PATTERN.search(str(error)[:4000]))
