"""A captured call whose response body has not been parsed yet."""

from dataclasses import dataclass
from functools import cached_property

from context_lab.core import Call


@dataclass(frozen=True, repr=False)
class CapturedCall:
    """Parses `response_text` on first access to `call`, as a long stream takes milliseconds."""

    unparsed_call: Call
    response_text: str | None = None  # None if `unparsed_call` is already complete

    @cached_property
    def call(self) -> Call:
        """The call with its parsed response and its outcome."""
        if self.response_text is None:
            return self.unparsed_call
        from context_lab.providers.routing import decode_response

        call = self.unparsed_call
        response, is_complete = decode_response(call.api, self.response_text)
        if (call.http_status or 0) >= 400 or (response and response.get("error")):
            return call.replace(response=response, outcome="error")
        return call.replace(response=response, outcome="ok" if is_complete else "incomplete")
