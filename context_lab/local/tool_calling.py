"""Tool calling for a small model: plan the calls, generate their arguments, then answer.

After a tool result, a small model cannot tell whether it is finished or what to call next. It does
generate a usable list of calls directly after the user's message. The plan is therefore generated
at that point, under a grammar, and each request executes its next call. The plan depends only on
the request.
"""

import json
import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from context_lab.core import Json, hash_texts
from context_lab.core.json_codec import parse_json_at
from context_lab.errors import BadInput, ModelError
from context_lab.local import grammar, prompt
from context_lab.local.engine import GenerationResult, LlamaEngine

DEFAULT_MAX_TOKENS = 512
_FIRST_CALL_PREFIX = prompt.TOOL_CALL_START + '[{"name": "'
_SAMPLING_PARAMETERS = ("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty")
_PLAN_CACHE_SIZE = 256
_NO_TOOL_STOP_SEQUENCES = [prompt.NO_TOOL["name"]]
_MIN_CALL_PROBABILITY = 0.95  # that the reply starts with a tool call; see `_should_call_tool`
_MIN_TOOL_NAME_PROBABILITY = 0.8  # of the most likely tool name, once a call has started


@dataclass(frozen=True, slots=True)
class LocalCompletion:
    """The message, finish reason and usage of a Chat Completions response."""

    message: Json
    finish_reason: str
    usage: Json


class ToolCallingAdapter:
    """Completes Chat Completions requests with one engine, one request at a time."""

    def __init__(self, engine: LlamaEngine):
        self._engine = engine
        self._plan_cache: dict[str, list[Json]] = {}

    def complete_request(self, request: Json, on_text: Callable[[str], None]) -> LocalCompletion:
        """Return the completion of `request`.

        `on_text` receives each fragment of the answer, and empty strings while tool calls are
        generated.
        """
        if not request.get("messages"):
            raise BadInput("A request needs at least one message.")
        if (request.get("n") or 1) != 1:
            raise BadInput(f"The embedded model supports only n=1, not n={request['n']!r}.")
        while len(self._plan_cache) > _PLAN_CACHE_SIZE:
            del self._plan_cache[next(iter(self._plan_cache))]
        step = _CompletionStep(self._engine, self._plan_cache, request, on_text)
        return step.generate_completion()

    def score_continuation(
        self, on_text: Callable[[str], None], request: Json, given: str, text: str
    ) -> float:
        """Return the log probability that a reply starting with `given` continues with `text`."""
        messages = request["messages"]
        if not (given + text).startswith(prompt.TOOL_CALL_START):
            messages = prompt.append_answer_cue(request)
        rendered_prompt = self._engine.apply_chat_template(
            prompt.build_turns(messages, prompt.get_functions(request))
        )
        self._engine.prefill_cache(rendered_prompt + given, on_text)
        return self._engine.compute_log_probability(
            rendered_prompt + given, self._engine.tokenize_text(text)
        )


@dataclass
class _CompletionStep:
    """The state of one request, which may take several generation passes."""

    engine: LlamaEngine
    plan_cache: dict[str, list[Json]]  # planned calls, by the hash of the prompt and the grammar
    request: Json
    on_text: Callable[[str], None]
    passes: list[GenerationResult] = field(default_factory=list)  # one per generation so far
    missing_argument: str | None = None  # an identifier to request from the user

    def generate_completion(self) -> LocalCompletion:
        if call := self._generate_next_call():
            function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
            tool_call = {
                "id": f"call_{secrets.token_hex(6)}",
                "type": "function",
                "function": function,
            }
            message = {"role": "assistant", "content": None, "tool_calls": [tool_call]}
            return LocalCompletion(message, "tool_calls", self._compute_usage())
        answer = self._generate_answer()
        message = {"role": "assistant", "content": answer.text}
        return LocalCompletion(
            message, "length" if answer.is_truncated else "stop", self._compute_usage()
        )

    def _generate_next_call(self) -> Json | None:
        messages, choice = self.request["messages"], self.request.get("tool_choice") or "auto"
        tools = {tool["name"]: tool for tool in prompt.get_functions(self.request)}
        if not tools or choice == "none":
            return None
        if choice != "auto":
            return self._generate_forced_call(tools, choice)
        turn_start = max(
            (index + 1 for index, message in enumerate(messages) if prompt.is_user_input(message)),
            default=0,
        )
        completed_calls = [
            call for message in messages[turn_start:] for call in message.get("tool_calls") or ()
        ]
        plan = self._get_plan(messages[:turn_start], [*tools.values(), prompt.NO_TOOL])
        has_failed = prompt.is_tool_error(prompt.get_last_message(messages))
        if has_failed or len(completed_calls) >= len(plan):
            return None
        planned = plan[len(completed_calls)]
        # Consecutive calls to one tool are independent, so the planned arguments remain valid.
        can_reuse_arguments = (
            not completed_calls or completed_calls[-1]["function"]["name"] == planned["name"]
        )
        return self._build_grounded_call(
            tools[planned["name"]], planned["arguments"] if can_reuse_arguments else None
        )

    def _generate_forced_call(self, tools: dict[str, Json], choice: str | Json) -> Json:
        if isinstance(choice, dict):
            call: Json = {"name": choice["function"]["name"], "arguments": None}
        elif plan := self._get_plan(self.request["messages"], list(tools.values())):
            call = plan[0]
        else:
            raise ModelError("The embedded model did not finish a tool call.")
        if (tool := tools.get(call["name"])) is None:
            raise BadInput(f"tool_choice names {call['name']}, which is not among the tools.")
        if grounded_call := self._build_grounded_call(tool, call["arguments"]):
            return grounded_call
        return call | {"arguments": self._generate_arguments(tool, grammar.get_closed_schema(tool))}

    def _get_plan(self, messages: Sequence[Json], tools: Sequence[Json]) -> list[Json]:
        rendered_prompt = self._render_prompt(messages)
        plan_grammar = grammar.build_plan_grammar(tools)
        if (key := hash_texts(rendered_prompt, plan_grammar)) not in self.plan_cache:
            generated_text = ""
            if prompt.NO_TOOL not in tools or self._should_call_tool(rendered_prompt, plan_grammar):
                generated_text = self._generate_internal(
                    rendered_prompt + _FIRST_CALL_PREFIX,
                    grammar=plan_grammar,
                    stop=_NO_TOOL_STOP_SEQUENCES,
                ).text
            self.plan_cache[key] = _parse_complete_calls('{"name": "' + generated_text)
        return self.plan_cache[key]

    def _should_call_tool(self, rendered_prompt: str, plan_grammar: str) -> bool:
        """Return whether the model would start a call, or is confident which tool it would call.

        The first condition alone fails after a few turns without calls, a pattern that the model
        continues.
        """
        self.passes.append(self.engine.prefill_cache(rendered_prompt, self.on_text))
        call_probability = self._compute_probability(rendered_prompt, prompt.TOOL_CALL_START[0])
        if call_probability >= _MIN_CALL_PROBABILITY:
            return True
        call_prompt = rendered_prompt + _FIRST_CALL_PREFIX
        name = self._generate_internal(call_prompt, grammar=plan_grammar, stop=['"']).text
        return self._compute_probability(call_prompt, name) >= _MIN_TOOL_NAME_PROBABILITY

    def _compute_probability(self, rendered_prompt: str, continuation: str) -> float:
        tokens = self.engine.tokenize_text(continuation)
        return math.exp(self.engine.compute_log_probability(rendered_prompt, tokens))

    def _build_grounded_call(self, tool: Json, arguments: Json | None) -> Json | None:
        """Return a call of `tool` whose identifier arguments all occur in the conversation.

        `arguments` are regenerated unless they qualify. If a required identifier has no candidate,
        set `missing_argument` and return None.
        """
        conversation_text = "\n".join(
            prompt.get_message_text(message) for message in self.request["messages"]
        )
        schema, self.missing_argument = grammar.build_grounded_schema(tool, conversation_text)
        if self.missing_argument:
            return None
        if arguments is None or not grammar.satisfies_grounded_schema(arguments, schema):
            arguments = self._generate_arguments(tool, schema) if schema["properties"] else {}
        return {"name": tool["name"], "arguments": arguments}

    def _generate_arguments(self, tool: Json, schema: Json) -> Json:
        call_prefix = f'{_FIRST_CALL_PREFIX}{tool["name"]}", "arguments":'
        rendered_prompt = self._render_prompt(self.request["messages"]) + call_prefix
        generated = self._generate_internal(
            rendered_prompt, grammar=grammar.build_json_grammar(schema, prefix=" ")
        )
        if generated.is_truncated:
            raise ModelError(f"The embedded model did not finish its call to {tool['name']}.")
        return dict(json.loads(generated.text))

    def _generate_internal(self, rendered_prompt: str, **options: object) -> GenerationResult:
        """Generate text greedily without streaming it to the client."""
        options |= {"temperature": 0, "n_predict": DEFAULT_MAX_TOKENS}
        self.passes.append(
            self.engine.generate_text(rendered_prompt, lambda _: self.on_text(""), **options)
        )
        return self.passes[-1]

    def _generate_answer(self) -> GenerationResult:
        request, stop = self.request, self.request.get("stop") or []
        limit = request.get("max_completion_tokens") or request.get("max_tokens")
        options = {
            "temperature": 0,
            **{
                name: request[name]
                for name in _SAMPLING_PARAMETERS
                if request.get(name) is not None
            },
            "stop": [stop] if isinstance(stop, str) else stop,
            "n_predict": limit or DEFAULT_MAX_TOKENS,
            "grammar": _build_answer_grammar(request, self.missing_argument),
        }
        rendered_prompt = self._render_prompt(prompt.append_answer_cue(request))
        self.passes.append(self.engine.generate_text(rendered_prompt, self.on_text, **options))
        return self.passes[-1]

    def _render_prompt(self, messages: Sequence[Json]) -> str:
        return self.engine.apply_chat_template(
            prompt.build_turns(messages, prompt.get_functions(self.request))
        )

    def _compute_usage(self) -> Json:
        """Return the usage. The prompt is counted once, regardless of the number of passes."""
        if self.passes:
            prompt_tokens = self.passes[-1].prompt_tokens
        else:  # the call was planned at an earlier step
            prompt_tokens = len(
                self.engine.tokenize_text(self._render_prompt(self.request["messages"]))
            )
        uncached_tokens = sum(
            generation.prompt_tokens - generation.cached_tokens for generation in self.passes
        )
        completion_tokens = sum(generation.completion_tokens for generation in self.passes)
        return {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
            "prompt_tokens_details": {
                "cached_tokens": max(0, prompt_tokens - uncached_tokens) if self.passes else 0
            },
        }


def _build_answer_grammar(request: Json, missing_argument: str | None) -> str:
    response_format = request.get("response_format") or {}
    if response_format.get("type") in ("json_schema", "json_object"):
        return grammar.build_json_grammar(
            response_format.get("json_schema", {}).get("schema") or {"type": "object"}
        )
    if missing_argument:
        return grammar.build_question_grammar(missing_argument)
    return grammar.TEXT_GRAMMAR if request.get("tools") else ""


def _parse_complete_calls(text: str) -> list[Json]:
    """Return the distinct calls in the plan `text`, up to the first incomplete one."""
    calls: list[Json] = []
    while text.startswith("{"):
        try:
            call, end = parse_json_at(text)
        except ValueError:
            break
        if call not in calls:
            calls.append(call)
        text = text[end:].removeprefix(", ")
    return calls
