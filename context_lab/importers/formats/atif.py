"""The Agent Trajectory Interchange Format (ATIF) of the Harbor project."""

import re
from collections.abc import Iterator
from typing import Any

from context_lab.core import Call, Json, Labels, LinkedSequence, hash_texts
from context_lab.importers.apis import CHAT_API
from context_lab.importers.base import MALFORMED_RECORD_ERRORS, Importer
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.messages import to_chat_messages
from context_lab.importers.normalize.request_fields import get_request_fields
from context_lab.importers.normalize.tools import to_chat_tools
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    get_first_string,
    hash_json,
    parse_timestamp,
)
from context_lab.importers.validation import report_unpaired_tools

# The fields of a step that `_hash_trajectory` includes.
_IDENTITY_KEYS = ("message", "tool_calls", "timestamp")


class AtifImporter(Importer):
    """Imports each agent step of a trajectory as a call."""

    name = "ATIF trajectories"
    container_keys = ("trajectories",)

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._continuations: list[tuple[str, Json]] = []
        # The threads of the trajectories that have a continuation, by run key.
        self._threads: dict[object, str] = {}

    def can_import(self, record: Json) -> bool:
        has_version = str(record.get("schema_version")).upper().startswith("ATIF")
        return "steps" in record and (has_version or "step_id" in record["steps"][0])

    def import_record(self, record: Json) -> Iterator[Call]:
        if _get_continuation_index(record):
            self._continuations.append((self.context.source, record))
            return
        if record.get("continued_trajectory_ref"):
            self._threads[_get_run_key(record)] = _hash_trajectory(record)
        yield from self._import_trajectory(record)

    def finish_import(self) -> Iterator[Call]:
        """Import continuations last, as `trajectory.cont-1.json` sorts before its first part."""
        self._continuations.sort(key=lambda entry: int(_get_continuation_index(entry[1])))
        for source, record in self._continuations:
            self.context.start_file(source)
            yield from self._import_trajectory(record, self._threads.get(_get_run_key(record)))

    def _import_trajectory(self, record: Json, thread: str | None = None) -> Iterator[Call]:
        agent, steps = as_dict(record.get("agent")), record["steps"]
        session_id, agent_name = _get_run_key(record)
        prefix_hash = _hash_trajectory(record)
        labels = Labels(
            trace=session_id,
            thread=thread or prefix_hash,
            agent=agent_name,
            source=self.context.source,
            partial=True,
        )
        tools = to_chat_tools(agent.get("tool_definitions"))
        fields = get_request_fields(
            {"model": get_first_string(agent, "model_name"), "tools": tools}
        )
        history: LinkedSequence[Json] = LinkedSequence()
        for step in steps:
            try:
                messages, results = _get_step_messages(step), _get_step_results(step)
                prefix_hash = hash_texts(prefix_hash, hash_json(messages, step.get("timestamp")))
                if _is_model_call(step):
                    model = get_first_string(step, "model_name") or fields.get("model")
                    usage = parse_logged_usage(step.get("metrics"), input_includes_cache=True)
                    yield Call(
                        CHAT_API.name,
                        CHAT_API.replace_messages(fields | {"model": model}, history),
                        CHAT_API.build_response(messages, model, usage),
                        id=prefix_hash,
                        time=parse_timestamp(step.get("timestamp")),
                        labels=labels,
                    )
            except MALFORMED_RECORD_ERRORS as error:
                self.context.report_malformed_record(self.name, error)
                continue
            if _replaces_history(step):
                has_system_message = bool(history) and history[0]["role"] == "system"
                history = history[: 1 if has_system_message else 0].extend(results)
            else:
                history = history.extend(messages + results)
        report_unpaired_tools(self.context, CHAT_API, history)
        for subagent_trajectory in as_dict_list(record.get("subagent_trajectories")):
            yield from self._import_trajectory(subagent_trajectory)


def _get_continuation_index(record: Json) -> Any:
    return as_dict(as_dict(record.get("agent")).get("extra")).get("continuation_index")


def _get_run_key(record: Json) -> tuple[str | None, str | None]:
    """Return the session id and agent name, which a trajectory shares with its continuations."""
    session_id = get_first_string(record, "session_id")
    agent_name = get_first_string(as_dict(record.get("agent")), "name")
    return session_id and re.sub(r"-cont-\d+$", "", session_id), agent_name


def _hash_trajectory(record: Json) -> str:
    """Return a hash of the trajectory's ids and of its steps up to the first reply.

    The ids alone are not unique: sub-agents share a session id, and some producers never vary it.
    """
    steps = as_dict_list(record["steps"])
    first_reply_index = next(
        (index for index, step in enumerate(steps) if step.get("source") == "agent"), 0
    )
    first_steps = [
        [step.get(key) for key in _IDENTITY_KEYS] for step in steps[: first_reply_index + 1]
    ]
    return hash_json(_get_run_key(record), get_first_string(record, "trajectory_id"), first_steps)


def _is_model_call(step: Json) -> bool:
    is_model_step = step["source"] == "agent" and step.get("llm_call_count") != 0
    return is_model_step and not step.get("is_copied_context")


def _get_step_messages(step: Json) -> list[Json]:
    fields = {key: step.get(key) for key in ("tool_calls", "reasoning_content")}
    return to_chat_messages({"role": step["source"], "content": step.get("message"), **fields})


def _get_step_results(step: Json) -> list[Json]:
    """Return the tool results of `step` as messages.

    A result without a call id answers the next unanswered call, or else becomes a user message.
    """
    results = as_dict_list(as_dict(step.get("observation")).get("results"))
    result_call_ids = {get_first_string(result, "source_call_id") for result in results}
    calls = (
        get_first_string(call, "tool_call_id") for call in as_dict_list(step.get("tool_calls"))
    )
    unanswered = iter([call for call in calls if call not in result_call_ids])
    messages = []
    for result in results:
        call_id = get_first_string(result, "source_call_id") or next(unanswered, None)
        if call_id or result.get("content"):
            role = "tool" if call_id else "user"
            messages.append(
                {"role": role, "tool_call_id": call_id, "content": result.get("content")}
            )
    return to_chat_messages(messages)


def _replaces_history(step: Json) -> bool:
    context_management = as_dict(as_dict(step.get("extra")).get("context_management"))
    return context_management.get("boundary") == "replace"
