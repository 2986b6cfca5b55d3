"""Warns that the model calls that botocore sends are not recorded."""

from functools import wraps
from typing import Any

from context_lab.capture.patching import WrappersByModule
from context_lab.capture.warnings import warn_if_unsupported


def _wrap_send(send: Any) -> Any:
    @wraps(send)
    def warn_and_send(session: Any, request: Any) -> Any:
        warn_if_unsupported(request.url.partition("?")[0])
        return send(session, request)

    return warn_and_send


WRAPPERS: WrappersByModule = {"botocore.httpsession": {"URLLib3Session.send": _wrap_send}}
