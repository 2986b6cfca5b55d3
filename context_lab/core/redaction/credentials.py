"""Mask the secrets in a single text, and the credentials in the settings of a request."""

import re
from collections.abc import Callable
from typing import Any

from context_lab.core.block import Json
from context_lab.core.linked_sequence import LinkedSequence
from context_lab.core.redaction.masking import MASK as MASK
from context_lab.core.redaction.masking import SecretMasker

_CREDENTIAL_FIELDS = frozenset(
    (
        "authorization",
        "authorization_token",
        "authentication",
        "headers",
        "extra_headers",
        "api_key",
        "env",
        "domain_secrets",
        "aws_secret_access_key",
        "aws_session_token",
        "vertex_credentials",
    )
)
_URL_FIELDS = frozenset(("server_url", "url", "api_base", "endpoint"))
_SETTINGS_FIELDS = ("tools", "mcp_servers", "data_sources")
_SCHEMA_FIELDS = frozenset(("function", "input_schema", "properties"))
_PLACEHOLDER = re.compile(r"(?:Bearer )?(?:<[A-Z_]+>|\[masked\])?")
_URL_SECRETS = re.compile(r"(?<=://)[^/?#]*(?=@)|(?<==)[^&#]{8,}|(?<=/)(?=[\w=-]*\d)[\w=-]{24,}")


def mask_secrets(text: str) -> str:
    """Return `text` with API keys, tokens, passwords and private keys replaced by `[masked]`."""
    return SecretMasker().mask_text(text)


def map_texts(value: Any, transform: Callable[[str], str]) -> Any:
    """Return a copy of the JSON `value` with `transform` applied to its strings, except keys."""
    if isinstance(value, str):
        return transform(value)
    if isinstance(value, dict):
        return {name: map_texts(item, transform) for name, item in value.items()}
    if isinstance(value, list | tuple | LinkedSequence):
        return [map_texts(item, transform) for item in value]
    return value


def mask_credentials(body: Json) -> Json:
    """Mask the credentials in the settings of a request or response, and of its hosted tools.

    Returns `body` itself if it has no such settings.
    """
    masked = {name: _mask_field(name, body[name]) for name in _CREDENTIAL_FIELDS.intersection(body)}
    for name in _SETTINGS_FIELDS:
        tools = body.get(name)
        if isinstance(tools, list) and any(map(_has_settings, tools)):
            masked[name] = [
                _mask_field("", tool) if _has_settings(tool) else tool for tool in tools
            ]
    return {**body, **masked} if masked else body


def _has_settings(tool: Any) -> bool:
    return (
        isinstance(tool, dict)
        and tool.get("type") not in ("function", "custom")
        and "input_schema" not in tool
    )


def _mask_field(name: str, value: Any) -> Any:
    if name in _CREDENTIAL_FIELDS:
        return map_texts(value, lambda text: text if _PLACEHOLDER.fullmatch(text) else MASK)
    if name in _URL_FIELDS and isinstance(value, str):
        return mask_secrets(_URL_SECRETS.sub(MASK, value))
    if isinstance(value, dict) and name not in _SCHEMA_FIELDS:
        return {key: _mask_field(key, item) for key, item in value.items()}
    return [_mask_field(name, item) for item in value] if isinstance(value, list) else value
