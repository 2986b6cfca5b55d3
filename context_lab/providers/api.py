"""The interface of a model API: every rule that differs between providers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from context_lab.core import Action, Block, BlockKind, Json, LinkedSequence, Message, Usage, Window
from context_lab.core.block import JsonPath
from context_lab.core.turns import is_tool_result
from context_lab.errors import BadInput
from context_lab.providers.parts import (
    MEDIA_KIND_BY_TYPE,
    MessagePart,
    create_opaque_part,
    dump_strict_json,
    remove_cache_markers,
)
from context_lab.providers.streaming import StreamAccumulator
from context_lab.providers.usage_fields import parse_openai_usage

type ToolResults = Sequence[tuple[Block, str]]  # each tool call with the text of its result

_ROLE_ALIASES = {"developer": "system", "function": "tool"}


class ProviderEdit(NamedTuple):
    """A provider's report that it removed blocks of `kinds` from the request."""

    action: Action  # "dropped" or "summarised"
    kinds: tuple[str, ...] | None  # None for every kind
    tokens: int | None = None  # the number removed, if the provider reports it


class Api(ABC):
    """The rules of one model API. The defaults are those of OpenAI-compatible servers.

    To add an API, create a module in `providers.apis` that sets `API` to an instance of a subclass.
    """

    name: str
    path_suffix: str  # the end of the URL path
    sdk_path: str  # the path relative to the base URL of the SDK's client
    uses_openai_sdk = True
    stream_accumulator: type[StreamAccumulator]

    messages_key: str  # the field that contains the message list
    header_keys: tuple[str, ...]  # the other fields that the model reads
    output_limit_keys: tuple[str, ...]  # the fields that limit the output
    output_schema_paths: tuple[tuple[str, ...], ...]  # a field, or a field and a key within it
    instructions_key: str | None = None  # None if instructions are only in system messages
    chain_keys: tuple[str, ...] = ()  # the fields that refer to messages stored by the provider

    header_follows_system_message = False  # the model reads tools after a leading system message
    has_multi_item_replies = False  # one reply is several consecutive assistant messages
    response_echoes_request = False  # a response repeats the instructions and tools
    requires_user_message_first = False
    accepts_chat_text_messages = True  # a list of system, user and assistant texts is a request

    framing_name = "chat"  # the API's part of a key in `tokens/framing.json`
    default_model_family: str | None = None  # assumed for a request that names no model

    # Detection

    @abstractmethod
    def is_model_request(self, body: Json) -> bool:
        """Return whether `body`, posted to `path_suffix`, is a request to a model."""

    @abstractmethod
    def matches_request(self, request: Json) -> bool:
        """Return whether the structure of `request` identifies this API and no other."""

    @abstractmethod
    def matches_response(self, body: Json) -> bool:
        """Return whether `body` has the structure of a response of this API."""

    def matches_stream(self, text: str) -> bool:
        """Return whether the first event of the SSE body `text` identifies this API."""
        return False

    def has_tool_syntax(self, raw: Json) -> bool:
        """Return whether the message `raw` has a tool call or result in this API's own syntax."""
        return False

    def parse_hosted_request(self, path: str, body: Json) -> Json | None:
        """Return the request that `body` represents at a cloud platform's URL `path`, or None."""
        return None

    def matches_client(self, client: Any) -> bool:
        """Return whether `client` belongs to the SDK of this API."""
        return hasattr(client, "chat")

    def serves_model(self, model: str) -> bool:
        """Return whether the SDK's default client is the one to call for `model`."""
        return not model.startswith("claude")

    # Reading requests

    def get_messages(self, request: Json) -> Sequence[Json]:
        """Return the message list of `request`, without copying it. Raises BadInput if absent."""
        messages = request.get(self.messages_key)
        if isinstance(messages, list) or type(messages) is LinkedSequence:
            return messages
        if isinstance(messages, tuple):
            return list(messages)
        raise BadInput(f"The request has no list of messages under {self.messages_key!r}.")

    def get_role(self, raw: Json) -> str:
        """Return the normalized role of the message `raw`."""
        role = raw.get("role")
        if not isinstance(role, str):
            raise BadInput("it has no role")
        return _ROLE_ALIASES.get(role, role)

    def get_output_limit(self, request: Json) -> int | None:
        """Return the maximum number of output tokens that `request` sets, or None."""
        for key in self.output_limit_keys:
            if isinstance(limit := request.get(key), int) and limit > 0:
                return limit
        return None

    def get_instruction_fields(self, request: Json) -> Json:
        """Return the fields of `request` that contain instructions outside the message list."""
        key = self.instructions_key
        return {key: request[key]} if key and key in request else {}

    def get_chain_id(self, request: Json) -> str | None:
        """Return the id of the messages that the provider stores and `request` omits."""
        return None

    def allows_temperature(self, request: Json) -> bool:
        """Return whether `request` remains valid with a different `temperature`."""
        return "thinking" not in request  # also sent to Claude through compatible gateways

    def is_editable(self, message: Message, block: Block) -> bool:
        """Return whether `block` of `message` may be replaced by any text.

        Reasoning is signed, and the calls and results of built-in tools have fixed schemas.
        """
        if block.kind == "call":
            return block.path[-1] in ("arguments", "input")
        return bool(block.path) and block.kind not in ("reasoning", "other")

    def parse_tool_choice(self, request: Json) -> tuple[bool, str | None]:
        """Return whether the model must call a tool, and the tool's name if one is specified."""
        choice = request.get("tool_choice") or request.get("function_call")
        if not isinstance(choice, dict):
            return choice in ("required", "any"), None
        name = (choice.get("function") or choice.get("custom") or choice).get("name")
        return bool(name) or choice.get("type") == "any", name

    @abstractmethod
    def parse_message_parts(self, raw: Json) -> list[MessagePart]:
        """Return the parts of the message `raw`, in the order that the model reads them."""

    @abstractmethod
    def parse_header_parts(self, request: Json) -> list[MessagePart]:
        """Return the parts outside the message list, in the order that the model reads them."""

    def parse_content(
        self,
        content: Any,
        path: JsonPath,
        kind: BlockKind = "text",
        tool: str | None = None,
        call_id: str | None = None,
    ) -> list[MessagePart]:
        """Return the parts of a field that contains a string or a list of content parts."""
        if content is None:
            return []
        if isinstance(content, str):
            return [MessagePart(kind, content, path, tool, call_id)]
        if not isinstance(content, list | tuple):
            return [MessagePart(kind, dump_strict_json(content), path, tool, call_id)]
        return [
            part
            for index, item in enumerate(content)
            for part in self.parse_content_item(item, (*path, index), kind, tool, call_id)
        ]

    def parse_content_item(
        self, item: Any, path: JsonPath, kind: BlockKind, tool: str | None, call_id: str | None
    ) -> list[MessagePart]:
        """Return the parts of one element of a content list."""
        if not isinstance(item, dict):
            return self.parse_content(item, path, kind, tool, call_id)
        for key in ("text", "refusal"):
            if isinstance(item.get(key), str):
                return [MessagePart(kind, item[key], (*path, key), tool, call_id)]
        if media_kind := MEDIA_KIND_BY_TYPE.get(item.get("type", "")):
            data = remove_cache_markers(item)
            return [MessagePart(media_kind, f"[{media_kind}]", path, tool, call_id, data)]
        return [create_opaque_part(item, path, tool, call_id)]

    # Writing requests

    def replace_messages(self, request: Json, messages: Sequence[Json]) -> Json:
        """Return a shallow copy of `request` with `messages` as its message list."""
        return {**request, self.messages_key: messages}

    def set_instructions(self, request: Json, text: str) -> Json:
        """Return a copy of `request` with `text` in its instructions field or system message."""
        if self.instructions_key:
            return {**request, self.instructions_key: text}
        others = [raw for raw in self.get_messages(request) if self.get_role(raw) != "system"]
        return self.replace_messages(request, [self.create_message("system", text), *others])

    def create_message(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def create_text_part(self, text: str) -> Json:
        """Return a text content part, which replaces an image or a file."""
        return {"type": "text", "text": text}

    def remove_output_schema(self, request: Json) -> Json:
        """Return a copy of `request` without the schema that constrains the output."""
        request = dict(request)
        for key, *nested_keys in self.output_schema_paths:
            if not nested_keys:
                request.pop(key, None)
            elif isinstance(options := request.get(key), dict):
                request[key] = {name: options[name] for name in options if name not in nested_keys}
        return request

    def convert_window(self, window: Window, output_limit: int | None) -> Json:
        """Return the content of `window`, from another API, as a request without a model."""
        raise BadInput(f"A window of {window.api} cannot be converted to {self.name}.")

    # Pairing tool calls with results, and reasoning with replies

    @abstractmethod
    def create_tool_result(self, call_id: str | None, tool: str | None, text: str) -> Json:
        """Return a message that contains `text` as the result of the tool call `call_id`."""

    def create_tool_results(self, results: ToolResults) -> list[Json]:
        """Return the messages that answer the tool calls of one reply."""
        return [self.create_tool_result(call.call_id, call.tool, text) for call, text in results]

    def ends_tool_round(self, message: Message) -> bool:
        """Return whether all earlier tool calls must have their results by the end of `message`."""
        if message.role == "assistant" and self.has_multi_item_replies:
            return False
        return not any(map(is_tool_result, message.blocks))

    def repair_tool_results(
        self, message: Message, missing: ToolResults, orphan_ids: Collection[str | None]
    ) -> tuple[list[Json], Json | None]:
        """Add the `missing` results at `message`, and remove its results for `orphan_ids`.

        Returns the messages to insert before `message`, and its JSON: `message.raw` itself if it
        is unchanged, or None if it must be removed.
        """
        return self.create_tool_results(missing), None if orphan_ids else message.raw

    def detach_from_reasoning(self, raw: Json) -> Json:
        """Return the message `raw` in a form that is valid without the reasoning before it."""
        return raw

    def allow_missing_reasoning(self, request: Json) -> Json:
        """Return `request` in a form that is valid if its last reply lacks its reasoning."""
        return request

    # Responses

    @abstractmethod
    def get_reply_messages(self, response: Json) -> list[Json]:
        """Return the messages that a caller would append to its history for `response`."""

    def get_continuation_ids(self, request: Json, response: Json | None) -> list[str]:
        """Return the chain ids by which a later request can continue this call."""
        return []

    def parse_provider_edits(self, response: Json) -> list[ProviderEdit]:
        """Return the edits that the provider reports having applied to the request."""
        return []

    def parse_usage(self, response: Json | None) -> Usage:
        """Return the usage of `response`, with cache reads and writes included in `input`."""
        fields = response.get("usage") if isinstance(response, dict) else None
        if not isinstance(fields, dict):
            return Usage()
        usage = self._parse_usage_fields(fields)
        # No request is empty, so zero input tokens means that the server does not count.
        return usage if usage.input else Usage(output=usage.output or None)

    def _parse_usage_fields(self, fields: Json) -> Usage:
        return parse_openai_usage(fields)

    @abstractmethod
    def format_usage(self, usage: Usage) -> Json:
        """Return the `usage` field of a response. This is the inverse of `parse_usage`."""

    def build_response(
        self, reply: Sequence[Json], model: Any = None, usage: Usage | None = None
    ) -> Json:
        """Return a response whose reply messages are `reply`."""
        response = self._wrap_reply(reply)
        if isinstance(model, str):
            response["model"] = model
        if usage:
            response["usage"] = self.format_usage(usage)
        return response

    @abstractmethod
    def _wrap_reply(self, reply: Sequence[Json]) -> Json:
        """Return a response that contains only `reply`."""

    def accumulate_stream(self, events: Iterable[Json]) -> tuple[Json | None, bool]:
        """Return the response that `events` form, and whether the stream is complete."""
        return self.stream_accumulator().accumulate_events(events)

    # SDK clients

    def create_client(self) -> Any:
        """Return the SDK's synchronous client, configured by the environment."""
        import openai

        return openai.OpenAI()

    def validate_credentials(self) -> None:  # noqa: B027
        """Raise ModelError if the SDK would create a client that has no API key."""

    @abstractmethod
    def send_chat_request(self, client: Any, request: Json) -> Any:
        """Send a text-only Chat Completions `request` through this API.

        Returns the SDK's response, or a coroutine if `client` is asynchronous.
        """

    @abstractmethod
    def get_sdk_response_text(self, response: Any) -> str:
        """Return the text of a response that `send_chat_request` returned."""
