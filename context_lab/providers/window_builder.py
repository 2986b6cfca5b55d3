"""Build windows from requests, parsing only the messages that the previous request lacked."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

from context_lab.config import SETTINGS, Config
from context_lab.core import (
    Block,
    Call,
    History,
    Json,
    LinkedSequence,
    Message,
    Status,
    Usage,
    Window,
)
from context_lab.core.call import expand_body
from context_lab.core.pricing import Pricing
from context_lab.errors import BadInput
from context_lab.providers import catalog
from context_lab.providers.api import Api, ProviderEdit
from context_lab.providers.apis import APIS
from context_lab.providers.chains import ResponseChains
from context_lab.providers.detection import (
    DEFAULT_API_NAME,
    detect_api,
    get_api,
    validate_request_type,
)
from context_lab.providers.header import EMPTY_HEADER, RequestHeader, parse_header, sum_by_segment
from context_lab.providers.history_builder import (
    HistoryBuilder,
    ParsedMessage,
    clear_reasoning_tokens,
)
from context_lab.providers.message_editor import copy_json, rewrite_message
from context_lab.providers.message_parser import (
    PARSE_ERRORS,
    MessageParser,
    create_unparsed_message,
    describe_parse_error,
    parse_message,
)
from context_lab.providers.segments import DEFAULT_SEGMENTER, Segmenter
from context_lab.providers.tokens import create_token_counter
from context_lab.providers.truncation_detection import ProviderChangeDetector
from context_lab.providers.usage import (
    get_billing_terms,
    get_call_usage,
    is_overflow_error,
    parse_additional_usage,
)

NO_USAGE = Usage()
# The trailing characters of the system message that are tokenized together with the start of the
# header, because a token can span that boundary.
SYSTEM_SUFFIX_LENGTH = 32
_thread_state = threading.local()


class WindowBuilder:
    """Builds the windows of one conversation, which share the nodes of their histories."""

    def __init__(
        self,
        config: Config | None = None,
        *,
        chains: ResponseChains | None = None,
        parser: MessageParser = parse_message,
    ) -> None:
        self.config = self._base_config = config or Config()
        self._settings: Mapping[str, Any] = {}
        self._chains = chains or ResponseChains()
        self._parser = parser
        self._change_detector = ProviderChangeDetector()
        self._reset_state(APIS[DEFAULT_API_NAME], None)

    def _reset_state(self, api: Api, model: str | None) -> None:
        self.api, self.model = api, model
        self._counter = create_token_counter(api, model)
        rules = self.config.segment_rules
        self._segmenter = Segmenter(rules) if rules else DEFAULT_SEGMENTER
        self._header = EMPTY_HEADER
        self._header_index = 0
        self._builder = HistoryBuilder()
        self._is_complete = True  # False if the provider stores messages that are unknown here

    def measure(self, request: Json, api: str | None = None) -> Window:
        """Return the window of a request that the caller may change later.

        Raises `BadInput` if the request is malformed.
        """
        validate_request_type(request)
        self._select_model(api or detect_api(request), request.get("model"))
        sent_messages = self.api.get_messages(request)
        self._parse_request(request, sent_messages, is_recorded=False)
        body = request | self._header.fields  # the header's fields are copies
        if not isinstance(request.get(self.api.messages_key), (str, NoneType)):
            raw_messages = self._builder.history.raw_messages
            stored_count = len(raw_messages) - len(sent_messages)
            body[self.api.messages_key] = (
                list(raw_messages[stored_count:]) if stored_count else raw_messages
            )
        call = Call(self.api.name, body, outcome="unanswered")
        return self._create_window(call, NO_USAGE, "unanswered")

    def build_window(self, call: Call, **window_fields: Any) -> Window:
        """Return the window of `call`, whose request must not change afterwards.

        A malformed call was still sent, so this shows the parts that parse and never raises.
        """
        self._apply_settings(call.labels.settings)
        response = call.response if isinstance(call.response, dict) else {}
        self._select_model(call.api, self._resolve_model(call, response))
        sent_messages: Sequence[Json] = []
        with suppress(BadInput):
            sent_messages = self.api.get_messages(call.body)
        raw_messages = self._parse_request(call.body, sent_messages, is_recorded=True)
        history = self._builder.history
        if self.api.chain_keys and response.get("output"):
            if not isinstance(raw_messages, LinkedSequence):
                raw_messages = history.raw_messages
            self._chains.add_response(self.api, call.body, raw_messages, response)
        reply, edits = self._parse_reply(response)
        usage = get_call_usage(call, sum(message.tokens for message in reply))
        is_overflow = call.outcome != "ok" and is_overflow_error(response)
        status = "overflow" if is_overflow else call.outcome
        window = self._create_window(call, usage, status, reply=reply, **window_fields)
        return self._change_detector.apply_changes(window, edits)

    def continue_from(self, window: Window) -> None:
        """Continue from `window` as the last request, without parsing its messages again."""
        self._select_model(window.api, window.model)
        self._select_reasoning_mode(window.call.body)
        builder, raw_messages = self._builder, window.messages.raw_messages
        # A block that the provider skipped has zero tokens, but may count in the next request.
        may_skip_blocks = window.removed_tokens or not builder.keeps_reasoning
        unchanged_count = builder.count_unchanged(raw_messages)
        builder.truncate(unchanged_count)
        for message in window.messages[unchanged_count:]:
            is_skipped = may_skip_blocks and not all(block.tokens for block in message.blocks)
            builder.append(self.parse_message(message.raw) if is_skipped else message)
        builder.set_source(raw_messages)

    def parse_message(
        self, raw: Json, tool_names: Mapping[str | None, str | None] | None = None
    ) -> Message:
        """Parse one message for the API and model of the last request.

        `tool_names` maps call ids to tools. It defaults to the calls of the last request.
        """
        builder = self._builder
        if tool_names is None:
            tool_names = builder.tool_names
        return self._parser(
            raw, self._counter, self._segmenter, tool_names, builder.parallel_call_ids
        )

    def create_message(self, role: str, text: str) -> Message:
        return self.parse_message(self.api.create_message(role, text))

    def create_tool_result(self, call_id: str | None, tool: str | None, text: str) -> Message:
        """Return a message with `text` as the result of the call `call_id`."""
        return self.parse_message(self.api.create_tool_result(call_id, tool, text), {call_id: tool})

    def rewrite_message(self, message: Message, blocks: Sequence[Block]) -> Message:
        """Return `message` with only `blocks`, which are its own but may have new texts."""
        tool_names = {block.call_id: block.tool for block in message.blocks}
        edited = self.parse_message(rewrite_message(self.api, message, blocks), tool_names)
        skips_reasoning = clear_reasoning_tokens(message) is message
        return clear_reasoning_tokens(edited) if skips_reasoning else edited

    def _parse_reply(self, response: Json) -> tuple[tuple[Message, ...], list[ProviderEdit]]:
        try:
            reply = tuple(map(self.parse_message, self.api.get_reply_messages(response)))
            return reply, self.api.parse_provider_edits(response)
        except PARSE_ERRORS:
            return (), []

    def _resolve_model(self, call: Call, response: Json) -> Any:
        """Return the requested model, or the response's if the request names a deployment or none.

        An Azure request names a deployment, and only its response names the model.
        """
        requested, reported = call.body.get("model"), response.get("model")
        if not isinstance(requested, str) or not requested:
            return reported
        if (
            not isinstance(reported, str)
            or reported.startswith(requested)
            or requested in self.config.prices
        ):
            return requested
        is_deployment = catalog.get_provider(requested, call.endpoint) in (None, "azure")
        return reported if is_deployment and catalog.get_context_window(reported) else requested

    def _apply_settings(self, settings: Mapping[str, Any]) -> None:
        if settings == self._settings:
            return
        previous_rules = self.config.segment_rules
        self._settings, self.config = settings, self._base_config
        with suppress(BadInput):  # a setting of another release must not hide the call
            known_settings = {name: settings[name] for name in settings if name in SETTINGS}
            self.config = self._base_config.replace(**known_settings)
        if previous_rules != self.config.segment_rules:
            self._reset_state(self.api, self.model)

    def _select_model(self, api: str, model: Any) -> None:
        model = model if isinstance(model, str) else None
        if (api, model) != (self.api.name, self.model):
            self._reset_state(get_api(api), model)

    def _select_reasoning_mode(self, body: Json) -> None:
        keeps_reasoning = self._counter.keeps_reasoning(body)
        if keeps_reasoning != self._builder.keeps_reasoning:
            self._builder = HistoryBuilder(keeps_reasoning)

    def _parse_request(
        self, body: Json, sent_messages: Sequence[Json], *, is_recorded: bool
    ) -> Sequence[Json]:
        """Update the history and the header. Return all the raw messages that the model reads."""
        raw_messages, self._is_complete = self._chains.expand_messages(
            self.api, body, sent_messages
        )
        self._select_reasoning_mode(body)
        builder = self._builder
        unchanged_count = builder.count_unchanged(raw_messages)
        removed = builder.truncate(unchanged_count)
        reusable_by_id: dict[
            int, list[ParsedMessage]
        ] = {}  # by the id of the raw message, last first
        for parsed in reversed(removed):
            reusable_by_id.setdefault(id(parsed.message.raw), []).append(parsed)
        for offset, raw in enumerate(raw_messages[unchanged_count:]):
            try:
                candidates = reusable_by_id.get(id(raw))
                if not candidates and offset < len(removed) and removed[offset].message.raw == raw:
                    candidates = reusable_by_id[id(removed[offset].message.raw)]
                # Each is used once, so that two equal messages remain two objects.
                if candidates and builder.is_reusable(cached := candidates.pop()):
                    message = cached.message
                else:
                    source = self._chains.resolve_reference(raw) if is_recorded else copy_json(raw)
                    message = self.parse_message(source)
            except PARSE_ERRORS as error:
                if not is_recorded:
                    index, cause = unchanged_count + offset, describe_parse_error(raw, error)
                    raise BadInput(f"Message {index} is malformed: {cause}.") from None
                message = create_unparsed_message(raw, self._counter)
            builder.append(message)
        builder.set_source(raw_messages)
        self._parse_header(body, is_recorded=is_recorded)
        return raw_messages

    def _parse_header(self, body: Json, *, is_recorded: bool) -> None:
        history, suffix = self._builder.history, None
        if self.api.header_follows_system_message and history:
            first_message = history[0]
            if first_message.role == "system":
                suffix = first_message.blocks[-1].text[-SYSTEM_SUFFIX_LENGTH:]
        self._header_index = 0 if suffix is None else 1
        fields = {key: body[key] for key in self.api.header_keys if body.get(key) is not None}
        if not fields:
            self._header = EMPTY_HEADER
            return
        try:
            if fields != self._header.fields or suffix != self._header.system_suffix:
                fields = expand_body(fields) if is_recorded else copy_json(expand_body(fields))
                self._header = parse_header(fields, self._counter, self._segmenter, suffix)
        except PARSE_ERRORS as error:
            if not is_recorded:
                cause = describe_parse_error(body, error)
                raise BadInput(f"A tool, schema or instruction is malformed: {cause}.") from None
            self._header = RequestHeader(fields, suffix)

    def _create_window(self, call: Call, usage: Usage, status: Status, **fields: Any) -> Window:
        history, header, counter = self._builder.history, self._header, self._counter
        reply_prefix_tokens = counter.reply_prefix_tokens if history else 0
        provider = catalog.get_provider(self.model, call.endpoint)
        pricing = self._get_pricing(call, self.model, provider)
        has_estimates = history.estimated_tokens or header.has_hosted_tool or call.labels.partial
        context_window = self.config.context_window or catalog.get_context_window(self.model)
        return Window(
            call=call,
            header_blocks=header.blocks,
            header_index=self._header_index,
            messages=history,
            input_index=history.input_index,
            reply_prefix_tokens=reply_prefix_tokens,
            counted_segments=history.count_segments(header.segment_tokens, reply_prefix_tokens),
            model=self.model,
            provider=provider,
            budget=self.config.compute_budget(context_window, self.api.get_output_limit(call.body)),
            context_window=context_window,
            is_exact=counter.is_exact and self._is_complete and not has_estimates,
            has_exact_tokenizer=counter.is_exact,
            tolerance=counter.tolerance,
            usage=usage,
            status=status,
            cost=self._compute_cost(call, usage, pricing, provider),
            pricing=pricing,
            **fields,
        )

    def _get_pricing(self, call: Call, model: str | None, provider: str | None) -> Pricing | None:
        return catalog.get_pricing(
            model,
            provider=provider,
            time=call.time,
            overrides=self.config.prices,
            terms=get_billing_terms(call),
        )

    def _compute_cost(
        self, call: Call, usage: Usage, pricing: Pricing | None, provider: str | None
    ) -> float | None:
        if pricing is None:
            return None
        if usage.input is None:
            return 0.0 if call.outcome == "error" else None  # a rejected call is not billed
        cost = pricing.get_rates(usage.input).compute_cost(usage)
        for model, inner_usage in parse_additional_usage(call.response):
            inner_pricing = self._get_pricing(call, model, provider) if model else pricing
            if inner_pricing is None:
                return None
            cost += inner_pricing.get_rates(inner_usage.input or 0).compute_cost(inner_usage)
        return cost


def replace_messages(window: Window, history: History) -> Window:
    """Return an unanswered window like `window` that sends `history`, without copying it."""
    body = {**window.call.body, APIS[window.api].messages_key: history.raw_messages}
    return window.replace(
        call=Call(window.api, body, outcome="unanswered"),
        messages=history,
        input_index=history.input_index,
        counted_segments=history.count_segments(
            sum_by_segment(window.header_blocks), window.reply_prefix_tokens
        ),
    )


def measure(request: Json, api: str | None = None, config: Any = None, **settings: Any) -> Window:
    """Count a request offline, and return its window."""
    if config is not None or settings:
        config = Config.from_source(config, **settings)
    # Callers measure a growing history in a loop, so each thread keeps its last builder.
    explicit_settings = None if config is None else config.to_dict()
    if not hasattr(_thread_state, "builder") or _thread_state.settings != explicit_settings:
        _thread_state.settings, _thread_state.builder = explicit_settings, WindowBuilder(config)
    builder: WindowBuilder = _thread_state.builder
    return builder.measure(request, api)
