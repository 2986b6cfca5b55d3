"""Converts the caller's requests to windows, and the resulting windows back to requests."""

from context_lab.config import Config
from context_lab.core import EMPTY_HISTORY, Json, Message, Usage, Window
from context_lab.providers import APIS, WindowBuilder
from context_lab.providers.message_editor import copy_json


class RequestConverter:
    """Converts the requests of one conversation. It parses only what each request adds."""

    def __init__(self, config: Config, api: str | None) -> None:
        self._config, self._api = config, api
        self.builder = WindowBuilder(config)  # creates messages for the last request's model
        self._indexed_history = EMPTY_HISTORY
        self._message_indexes: dict[Message, int] = {}

    def parse_request(self, request: Json | Window, hidden: int = 0, ratio: float = 1.0) -> Window:
        """Return the unanswered window of `request`, with the configured budget.

        A Window keeps its own hidden tokens if `hidden` is 0, and its own ratio if `ratio` is 1.
        """
        if not isinstance(request, Window):
            window = self.builder.measure(request, self._api)
            return window.replace(hidden_tokens=hidden, ratio=ratio)
        window = request
        self.builder.continue_from(window)
        output_limit = APIS[window.api].get_output_limit(window.call.body)
        has_usage = window.usage.input is not None
        recorded_hidden = window.segments.get("unseen", 0) if has_usage else window.hidden_tokens
        return window.replace(
            budget=self._config.compute_budget(window.context_window, output_limit),
            usage=Usage(),
            hidden_tokens=hidden or recorded_hidden,
            ratio=window.ratio if ratio == 1 else ratio,
        )

    def build_request(self, request: Json, before: Window, after: Window) -> Json:
        """Return `request`, parsed as `before`, with the instructions and messages of `after`.

        An unchanged message is the caller's own object. Any other is a copy that it may modify.
        """
        if after is before:
            return dict(request)
        api = APIS[before.api]
        if after.header_blocks is not before.header_blocks:
            request = {**request, **copy_json(api.get_instruction_fields(after.call.body))}
        originals, indexes = api.get_messages(request), self._index_messages(before)
        messages = [
            originals[indexes[message]] if message in indexes else copy_json(message.raw)
            for message in after.messages
        ]
        return api.replace_messages(request, messages)

    def _index_messages(self, window: Window) -> dict[Message, int]:
        """Return the index of each message of `window`, updating only those that are new."""
        shared_count = self._indexed_history.common_prefix(window.messages)
        for message in self._indexed_history[shared_count:]:
            self._message_indexes.pop(message, None)
        for index, message in enumerate(window.messages[shared_count:], shared_count):
            self._message_indexes[message] = index
        self._indexed_history = window.messages
        return self._message_indexes
