"""One model call of a run: assemble its window, pause if a debugger is attached, and send it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from context_lab.agent.assembler import CallInputs
from context_lab.agent.conversation import ConversationEntry
from context_lab.agent.debugger import DebugCheckpoint
from context_lab.agent.effects import Effects, call_blocking
from context_lab.agent.reasoning import get_reasoning_fields, is_reasoning_enabled
from context_lab.agent.reply import ModelReply, request_reply
from context_lab.agent.run_context import RunContext
from context_lab.assembly.draft import Reminder
from context_lab.config import Config
from context_lab.core import Json, Window
from context_lab.errors import ModelError


class RunStopped(Exception):
    """The user ended the run in the debugger."""


class ModelStep:
    """Makes the model calls of one run."""

    def __init__(self, context: RunContext) -> None:
        self.persistent_reminders: list[Reminder] = []  # for every remaining call of the run
        self.streamed_chunks: list[str] = []  # of the reply in progress
        self._context = context
        self._earlier_entries = context.session.conversation.get_entries(excluded_turn=context.turn)
        self._stream_separator = ""  # a blank line once any text has been streamed

    def call_model(
        self,
        reminders: Sequence[Reminder] = (),
        request_fields: Json | None = None,
        *,
        may_stream: bool = True,
    ) -> Effects[ModelReply]:
        """Send the next window. `reminders` and `request_fields` apply only to this call."""
        context = self._context
        reminders = [*context.pop_reminders(), *reminders]
        build_inputs = partial(self.build_inputs, reminders, request_fields)
        assemble = partial(self._assemble_window, build_inputs)
        send = partial(self._send_window, should_stream=context.options.stream and may_stream)
        window = yield from call_blocking(assemble, context.config)
        if context.options.debug:
            window, reply = yield from self._pause_and_send(window, assemble, send)
        else:
            reply = yield from send(window)
        context.session.assembler.record_response(build_inputs(), window, reply.response)
        return reply

    def preview_window(
        self, reminders: Sequence[Reminder] = (), request_fields: Json | None = None
    ) -> Window:
        """Return the window that `call_model` would send, without changing the session."""
        inputs = self.build_inputs([*self._context.pop_reminders(), *reminders], request_fields)
        return self._add_labels(self._context.session.assembler.build_window(inputs, preview=True))

    def stream_text(self, text: str) -> Effects[None]:
        """Yield `text`, which the model did not write, if the run is streamed."""
        if self._context.options.stream:
            yield self._stream_separator + text

    def record_side_calls(self) -> AbstractContextManager[None]:
        """Add the calls made in this context, or by work started in it, to the run's trace."""
        return self._context.call_log.record_calls(**self._context.get_labels())

    def build_inputs(
        self, reminders: Sequence[Reminder] = (), request_fields: Json | None = None
    ) -> CallInputs:
        """Return everything that the next call could contain. A field set to None is omitted."""
        context = self._context
        model, tools = context.model_client.model, context.get_available_tools()
        reasoning_fields = get_reasoning_fields(
            model, enforce=context.config.enforce_thinking, has_tools=bool(tools)
        )
        fields = {"model": model, **reasoning_fields}
        if context.output_schema:
            fields["response_format"] = context.output_schema.response_format
        fields |= context.request_options | (request_fields or {})
        entries = [*self._earlier_entries, *context.turn.entries]
        if context.instructions:
            system_message = {"role": "system", "content": context.instructions}
            entries.insert(0, ConversationEntry(system_message))
        return CallInputs(
            request_fields={name: value for name, value in fields.items() if value is not None},
            entries=entries,
            tools=list(tools.values()),
            withheld_tools=[tool for tool in context.tools.values() if tool.name not in tools],
            reminders=[*self.persistent_reminders, *reminders],
            is_reasoning_enforced=(
                is_reasoning_enabled(reasoning_fields) and is_reasoning_enabled(fields)
            ),
        )

    def _assemble_window(self, build_inputs: Callable[[], CallInputs], config: Config) -> Window:
        """Switch the session to `config` and assemble. On failure, restore the previous config."""
        session = self._context.session
        previous_config = session.config
        try:
            session.configure(config)
            with self.record_side_calls():
                return self._add_labels(session.assembler.build_window(build_inputs()))
        except BaseException:
            session.configure(previous_config)
            raise

    def _pause_and_send(
        self,
        window: Window,
        assemble: Callable[[Config], Window],
        send: Callable[[Window], Effects[ModelReply]],
    ) -> Effects[tuple[Window, ModelReply]]:
        """Send the window that the debugger returns. A failed call pauses again for editing."""
        context, last_error = self._context, None
        while True:
            load_trace = context.call_log.get_trace_loader()
            window = yield DebugCheckpoint(window, context.config, assemble, load_trace, last_error)
            if window is None:
                raise RunStopped
            try:
                return window, (yield from send(window))
            except ModelError as error:
                last_error = error

    def _send_window(self, window: Window, *, should_stream: bool) -> Effects[ModelReply]:
        context = self._context
        reply = yield from request_reply(
            context.model_client,
            window.call.request,
            partial(context.call_log.record_request, window, **context.get_labels()),
            streamed_chunks=self.streamed_chunks if should_stream else None,
            prefix=self._stream_separator,
        )
        if self.streamed_chunks:
            self._stream_separator = "\n\n"
        self.streamed_chunks = []
        return reply

    def _add_labels(self, window: Window) -> Window:
        labels = window.labels.replace(**self._context.get_labels())
        return window.replace(call=window.call.replace(labels=labels))
