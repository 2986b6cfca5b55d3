"""Reads the fields of a single Claude Code record."""

from context_lab.core import Json
from context_lab.importers.normalize.values import as_dict, get_first_value, parse_count


def get_user_content(record: Json) -> str | list[Json]:
    """Return the content that `record` adds to the request as a user message, or "".

    System reminders are omitted, because the log has their data but not the text that was sent.
    """
    attachment = as_dict(record.get("attachment"))
    if record["type"] == "user":
        content = record["message"]["content"]
    elif attachment.get("type") == "queued_command":
        content = attachment.get("prompt", "")
    else:
        content = record.get("content", "") if record.get("subtype") == "local_command" else ""
    return content if isinstance(content, str) else to_content_parts(content)


def to_content_parts(content: str | list[Json]) -> list[Json]:
    parts = [content] if isinstance(content, str | dict) else content
    return [part if isinstance(part, dict) else {"type": "text", "text": part} for part in parts]


def is_synthetic(record: Json) -> bool:
    """Return whether `record` is an error or interruption that is formatted as a reply."""
    return bool(record.get("isApiErrorMessage")) or record["message"].get("model") == "<synthetic>"


def get_reply_id(record: Json) -> str:
    return str(record["message"].get("id") or get_first_value(record, "requestId", "uuid"))


def get_output_tokens(record: Json) -> int:
    return parse_count(as_dict(record["message"].get("usage")).get("output_tokens")) or 0
