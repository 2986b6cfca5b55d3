"""Rebuild the messages that a provider stores for a chained call, from the calls before it."""

from collections.abc import Sequence

from context_lab.core import Json, LinkedSequence, Window
from context_lab.providers.api import Api
from context_lab.providers.apis import APIS
from context_lab.providers.parts import PROVIDER_COMPACTION, iter_objects


class ResponseChains:
    """The stored messages of each response and conversation id. Chains share their prefixes."""

    def __init__(self) -> None:
        self._messages_by_chain_id: dict[str, LinkedSequence[Json]] = {}
        self._items_by_id: dict[str, Json] = {}

    def expand_messages(
        self, api: Api, request: Json, sent_messages: Sequence[Json]
    ) -> tuple[Sequence[Json], bool]:
        """Return the messages that the model reads, and whether they are known to be complete."""
        if not (chain_id := api.get_chain_id(request)):
            return sent_messages, not request.get("prompt")
        stored = self._messages_by_chain_id.get(chain_id)
        return (sent_messages, False) if stored is None else (stored.extend(sent_messages), True)

    def add_response(
        self, api: Api, request: Json, messages: LinkedSequence[Json], response: Json
    ) -> None:
        """Store `messages` and the output of `response` under the ids that can continue them."""
        output = list(iter_objects(response.get("output")))
        if not output:
            return
        for item in output:
            if isinstance(item.get("id"), str):
                self._items_by_id[item["id"]] = item
            if item.get("type") == PROVIDER_COMPACTION:  # it replaces all the earlier messages
                messages = messages[:0]
            messages = messages.append(item)
        for chain_id in api.get_continuation_ids(request, response):
            self._messages_by_chain_id[chain_id] = messages

    def resolve_reference(self, raw: Json) -> Json:
        """Return the recorded item that `raw` refers to by id, or else `raw`."""
        if self._items_by_id and _is_reference(raw):
            return self._items_by_id.get(raw["id"], raw)
        return raw


def _is_reference(raw: Json) -> bool:
    return (
        isinstance(raw, dict)
        and len(raw) <= 2
        and isinstance(raw.get("id"), str)
        and raw.get("type") in (None, "item_reference")
    )


def whole_request(window: Window) -> Json:
    """Return the window's request with every message included, so that it needs no chain id."""
    api, body = APIS[window.api], window.call.body
    if not api.get_chain_id(body):
        return window.call.request
    request = {key: value for key, value in body.items() if key not in api.chain_keys}
    return api.replace_messages(request, [message.raw for message in window.messages])
