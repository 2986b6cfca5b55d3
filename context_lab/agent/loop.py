"""The agent loop: call the model and run its tools, until it answers or reaches `max_steps`."""

from collections.abc import Sequence
from typing import Any

from context_lab.agent.conversation import ConversationEntry
from context_lab.agent.effects import Effects
from context_lab.agent.model_step import ModelStep, RunStopped
from context_lab.agent.reasoning import PLANNING_PROMPT, is_reasoning_enabled
from context_lab.agent.reply import ModelReply
from context_lab.agent.result import Approval, Result, RunStopReason
from context_lab.agent.run_context import RunContext
from context_lab.agent.tool_step import ToolStep
from context_lab.assembly.draft import Reminder
from context_lab.core import Json, Window
from context_lab.formatting import pluralize

INTERRUPTED_RESULT_TEXT = "Interrupted: the call may not have run, or may not have finished."
FINAL_CALL_PROMPT = (
    "No more tools can be called. Give your best answer so far, and say what is left to do."
)
# The tool definitions stay in the request, so that its prefix remains cached.
_NO_TOOL_CALL_FIELDS: Json = {"tool_choice": "none"}
_PLANNING_FIELDS = _NO_TOOL_CALL_FIELDS | {"response_format": None}
_PLANNING_REMINDERS = [("enforce_thinking", PLANNING_PROMPT)]


class AgentLoop:
    """Runs one turn of an agent, from an input to its `Result`."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._model_step = ModelStep(context)
        self._tool_step = ToolStep(context)

    def run_turn(self, approval: Approval | None = None) -> Effects[Result]:
        """Run the turn, and leave a valid conversation however it ends.

        An input that fails before any reply is discarded: it will be sent again, or may never fit.
        """
        conversation, turn = self._context.session.conversation, self._context.turn
        conversation.begin_turn(turn)
        should_keep = True
        try:
            return (yield from self._run_steps(approval))
        except RunStopped:
            should_keep = self._has_reply()
            return self._build_result(self._get_last_reply_text(), "user")
        except BaseException as error:
            is_interrupt = not isinstance(error, Exception | GeneratorExit)
            should_keep = is_interrupt or self._has_reply()
            turn.entries += turn.build_missing_results(INTERRUPTED_RESULT_TEXT)
            if is_interrupt and (streamed_text := "".join(self._model_step.streamed_chunks)):
                message = _build_assistant_message(streamed_text)  # the user has already read it
                turn.entries.append(ConversationEntry(message, self._context.clock()))
            raise
        finally:
            conversation.end_turn(turn, keep=should_keep)

    def preview_first_window(self) -> Window:
        """Return the first window that `run_turn` would send."""
        self._tool_step.preview_background_results()
        if self._needs_planning_step():
            return self._model_step.preview_window(_PLANNING_REMINDERS, _PLANNING_FIELDS)
        return self._model_step.preview_window()

    def _run_steps(self, approval: Approval | None) -> Effects[Result]:
        if approval:
            yield from self._tool_step.run_pending_calls(approval)
        elif self._needs_planning_step():
            yield from self._run_planning_step()
        for _ in range(self._context.config.max_steps):
            if self._tool_step.needs_user_input():
                break
            reply = yield from self._call_model()
            if "tool_calls" in reply.message:
                self._context.save_message(reply.message)
                yield from self._tool_step.run_pending_calls()
            elif result := self._accept_answer(reply):
                return result
        if self._tool_step.needs_user_input():
            return (yield from self._request_user_input())
        return (yield from self._request_final_answer())

    def _call_model(
        self,
        reminders: Sequence[Reminder] = (),
        request_fields: Json | None = None,
        *,
        may_stream: bool = True,
    ) -> Effects[ModelReply]:
        self._tool_step.collect_background_results()
        return self._model_step.call_model(reminders, request_fields, may_stream=may_stream)

    def _needs_planning_step(self) -> bool:
        """Return whether `enforce_thinking` is set for a model without a reasoning mode."""
        if not self._context.config.enforce_thinking:
            return False
        return not is_reasoning_enabled(self._model_step.build_inputs().request_fields)

    def _run_planning_step(self) -> Effects[None]:
        reply = yield from self._call_model(_PLANNING_REMINDERS, _PLANNING_FIELDS, may_stream=False)
        if reply.text:
            reminder = ("enforce_thinking", f"Your plan:\n{reply.text}")
            self._model_step.persistent_reminders.append(reminder)

    def _accept_answer(self, reply: ModelReply) -> Result | None:
        """Return the result, or request a correction and return None if the schema is violated."""
        match reply.finish_reason:
            case "length" | "content_filter" as stop_reason:
                return self._finish_turn(reply.message, reply.text, stop_reason, output=None)
        try:
            output = self._parse_output(reply.text)
        except ValueError as error:
            reminder = f"This answer does not fit the schema ({error}). Correct it:\n{reply.text}"
            self._context.reminders.append(("output", reminder))
            return None
        return self._finish_turn(reply.message, reply.text, None, output)

    def _request_final_answer(self) -> Effects[Result]:
        """Make one more call, without tool calls, after `max_steps` is reached."""
        reply = yield from self._call_model(
            [("max_steps", FINAL_CALL_PROMPT)], _NO_TOOL_CALL_FIELDS
        )
        text = reply.text or self._get_last_reply_text()
        stop_reason: RunStopReason = "max_steps"
        try:
            output = self._parse_output(text)
        except ValueError:
            output, stop_reason = None, "output"
        limit = pluralize(self._context.config.max_steps, "step")
        note = f"(Stopped short, at the limit of {limit}.)"
        text = f"{text}\n\n{note}".strip()
        yield from self._model_step.stream_text(note if reply.text else text)
        return self._finish_turn(_build_assistant_message(text), text, stop_reason, output)

    def _request_user_input(self) -> Effects[Result]:
        """Stop for the approval of a pending call, or for the answer to a question."""
        if pending_calls := self._context.turn.get_pending_calls():
            call = pending_calls[0]
            text = f"May I call {call.name} with {call.raw_arguments}?"
            yield from self._model_step.stream_text(text)
            return self._build_result(text, "approval", pending=call)
        text = "\n".join(self._tool_step.get_questions())
        self._context.save_message(_build_assistant_message(text))
        yield from self._model_step.stream_text(text)
        return self._build_result(text, "question")

    def _finish_turn(
        self, message: Json, text: str, stop_reason: RunStopReason | None, output: Any
    ) -> Result:
        """Save the answer, update the memory from it, and return the result."""
        pipeline = self._context.session.assembler.pipeline
        if text:  # some providers reject every request that contains an empty message
            self._context.save_message(message)
        with self._model_step.record_side_calls():
            pipeline.record_answer([message])
        references = pipeline.find_citations(text)
        return self._build_result(text, stop_reason, output=output, references=references)

    def _parse_output(self, text: str) -> Any:
        schema = self._context.output_schema
        return schema.parse_answer(text) if schema else None

    def _build_result(self, text: str, stop_reason: RunStopReason | None, **fields: Any) -> Result:
        load_trace = self._context.call_log.get_trace_loader()
        return Result(text, stop_reason, load_trace, agent=self._context.agent_name, **fields)

    def _has_reply(self) -> bool:
        return any(entry.message["role"] == "assistant" for entry in self._context.turn.entries)

    def _get_last_reply_text(self) -> str:
        for entry in reversed(self._context.turn.entries):
            if entry.message["role"] == "assistant" and isinstance(entry.message["content"], str):
                return entry.message["content"]
        return ""


def _build_assistant_message(text: str) -> Json:
    return {"role": "assistant", "content": text}
