"""Parses the usage, model and time that LangChain and some agents store on a reply message."""

from dataclasses import dataclass

from context_lab.core import Json, Usage
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    get_first_string,
    get_first_value,
    parse_timestamp,
)


@dataclass(frozen=True)
class ReplyMetadata:
    """The usage, model and Unix time of the call that produced a reply."""

    usage: Usage | None = None
    model: str | None = None
    time: float | None = None


NO_METADATA = ReplyMetadata()


def parse_reply_metadata(reply: Json) -> ReplyMetadata:
    extra = as_dict(reply.get("extra"))
    response = as_dict(reply.get("response_metadata") or extra.get("response"))
    usage = get_first_value(reply, "usage_metadata", "usage")
    usage = usage or get_first_value(response, "usage", "token_usage")
    model = get_first_string(response, "model_name", "model", "model_id")
    time = get_first_value(reply, "timestamp", "time") or response.get("created")
    return ReplyMetadata(
        usage=parse_logged_usage(usage) if usage else None,
        model=model or get_first_string(reply, "model"),
        time=parse_timestamp(time),
    )
