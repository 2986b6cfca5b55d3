"""Validates and runs the tool calls of a reply, and adds their results to the conversation."""

import json
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from itertools import takewhile
from typing import Any

from context_lab.agent.background_tools import BackgroundOperation
from context_lab.agent.conversation import ConversationEntry, build_result_message
from context_lab.agent.effects import Effects, call_blocking
from context_lab.agent.result import Approval
from context_lab.agent.run_context import RunContext
from context_lab.agent.tool_execution import (
    call_catching_errors,
    format_tool_result,
    invoke_function,
)
from context_lab.agent.tools import QUESTION_SENT_TEXT, Tool, ToolCall
from context_lab.core import Json, hash_texts
from context_lab.providers import count_text

_APPROVAL_PENDING = object()  # replaces the result of a call that the user must approve first
_MAX_TOKENS_PER_CHARACTER = 4  # one for each UTF-8 byte


class ToolStep:
    """Runs the tool calls of one run."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._call_counts: Counter[str] = Counter()  # by a hash of name, arguments and result

    def run_pending_calls(self, approval: Approval | None = None) -> Effects[None]:
        """Run the last reply's calls in order, until one has to wait for approval.

        `approval` applies only to the first call.
        """
        for call in self._context.turn.get_pending_calls():
            if (result := (yield from self._run_call(call, approval))) is _APPROVAL_PENDING:
                return
            approval = None
            entry = yield from call_blocking(self._build_result_entry, call, result)
            self._context.save_entry(entry)

    def needs_user_input(self) -> bool:
        return bool(self._context.turn.get_pending_calls() or self.get_questions())

    def get_questions(self) -> list[str]:
        """Return the questions that the last reply asked through `ask_user`."""
        entries = self._context.turn.entries
        messages = (entry.message for entry in reversed(entries))
        results = list(takewhile(lambda message: message["role"] == "tool", messages))
        call_ids = {
            result["tool_call_id"] for result in results if result["content"] == QUESTION_SENT_TEXT
        }
        if not call_ids:
            return []
        return [
            format_tool_result(call.arguments.get("question"))
            for call in ToolCall.parse_all(entries[-len(results) - 1].message)
            if call.id in call_ids
        ]

    def collect_background_results(self) -> None:
        """Add the results of finished operations, as tool results and not as instructions."""
        operations = self._context.session.operations
        for operation in operations.get_finished():
            call = self._append_wait_call(operation)
            self._context.save_entry(self._build_result_entry(call, operation.result, "background"))
            operations.pending.pop(operation.name, None)

    def preview_background_results(self) -> None:
        """Like `collect_background_results`, but nothing is saved or marked as collected."""
        context = self._context
        for operation in context.session.operations.get_finished():
            call = self._append_wait_call(operation)
            message = build_result_message(call.id, format_tool_result(operation.result))
            context.turn.entries.append(ConversationEntry(message, context.clock(), "background"))

    def _append_wait_call(self, operation: BackgroundOperation) -> ToolCall:
        """Append the call with which the model would have fetched the result of `operation`."""
        context = self._context
        function = {"name": "wait_for", "arguments": json.dumps({"operation": operation.name})}
        tool_calls = [{"id": operation.call_id, "type": "function", "function": function}]
        message = {"role": "assistant", "content": None, "tool_calls": tool_calls}
        context.turn.entries.append(ConversationEntry(message, context.clock(), "background"))
        return ToolCall.parse_all(message)[0]

    def _run_call(self, call: ToolCall, approval: Approval | None) -> Effects[Any]:
        """Return the tool's result or exception, an error message, or `_APPROVAL_PENDING`."""
        tools = self._context.get_available_tools()
        if (tool := tools.get(call.name)) is None:
            names = get_close_matches(call.name, tools) or list(tools) or ["none"]
            return f"Error: there is no tool named {call.name}. Tools: {', '.join(names)}."
        try:
            args, kwargs = self._bind_arguments(call, tool)
        except Exception as error:
            return f"Error: invalid arguments for {call.name}: {error}."
        requires_approval = partial(tool.requires_approval, args, kwargs)
        refusal = yield from self._check_approval(call, requires_approval, approval)
        if refusal is not None:
            return refusal
        function = partial(tool.function, *args, **kwargs)
        if tool.background:
            return self._context.session.operations.start_operation(tool.name, function)
        return (yield from function() if tool.yields_effects else invoke_function(function))

    def _bind_arguments(self, call: ToolCall, tool: Tool) -> tuple[list[Any], Json]:
        """Bind the first valid substitution of variables, or raise the error of the first one."""
        variables = self._context.session.variables
        if tool is variables.tool or not variables:
            return tool.signature.bind_arguments(call.arguments)
        errors = []
        for arguments in variables.iter_substitutions(call.arguments):
            try:
                return tool.signature.bind_arguments(arguments)
            except ValueError as error:
                errors.append(error)
        raise errors[0]

    def _check_approval(
        self, call: ToolCall, requires_approval: Callable[[], bool], approval: Approval | None
    ) -> Effects[Any]:
        """Return None if `call` may run. Otherwise return its result, or `_APPROVAL_PENDING`."""
        decision: Any = approval
        if decision is None:
            is_required = call_catching_errors(requires_approval)
            if isinstance(is_required, Exception):  # a failed predicate must not permit the call
                return is_required
            if not is_required:
                return None
            if self._context.approver is None:
                return _APPROVAL_PENDING
            decision = yield from invoke_function(partial(self._context.approver, call))
        if isinstance(decision, Exception):
            return decision
        if isinstance(decision, str):  # a refusal, although the "no" from input() is truthy
            decision = Approval(granted=False, note=decision)
        elif not isinstance(decision, Approval):
            decision = Approval(granted=bool(decision))
        return None if decision.granted else f"Not run: the user refused. {decision.note}".strip()

    def _build_result_entry(
        self, call: ToolCall, result: Any, reason: str | None = None
    ) -> ConversationEntry:
        """Return the entry for `result`, with a placeholder if it is stored as a variable."""
        context, text = self._context, format_tool_result(result)
        self._detect_repeated_call(call, text)
        threshold = context.config.variable_threshold
        is_large = (
            context.is_managed
            and len(text) * _MAX_TOKENS_PER_CHARACTER > threshold
            and count_text(text, context.model_client.model) > threshold
        )
        variables = context.session.variables
        if is_large and (stored := variables.store_result(call.name, result, text, threshold)):
            variable_name, placeholder = stored
            return ConversationEntry(
                build_result_message(call.id, placeholder),
                context.clock(),
                reason="variable_threshold",
                original=text,
                variable=variable_name,
                tool=call.name,
            )
        return ConversationEntry(
            build_result_message(call.id, text),
            context.clock(),
            reason=reason,
            tool=call.name,
            is_handoff=any(worker.name == call.name for worker in context.options.worker_tools),
        )

    def _detect_repeated_call(self, call: ToolCall, result_text: str) -> None:
        """Add a reminder if this run has already had the same call with the same result."""
        try:
            arguments = json.dumps(call.arguments, sort_keys=True)
        except ValueError:
            arguments = call.raw_arguments
        key = hash_texts(call.name, arguments, result_text)
        self._call_counts[key] += 1
        if self._context.is_managed and (count := self._call_counts[key]) > 1:
            reminder = (
                f"You are in a loop: you have repeated the same call to {call.name}, with the same "
                f"arguments and the same result, {count} times. Answer, or try something else."
            )
            self._context.reminders.append(("max_steps", reminder))
