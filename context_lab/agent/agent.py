"""The `Agent`: a model, its tools and one conversation."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from context_lab.agent.conversation import AgentConversation, ConversationEntry, ConversationTurn
from context_lab.agent.effects import Effects, call_blocking
from context_lab.agent.handoff import replace_repeated_passages
from context_lab.agent.loop import AgentLoop
from context_lab.agent.memories import AgentMemory
from context_lab.agent.model_client import ModelClient
from context_lab.agent.result import Approval, Result
from context_lab.agent.run_context import RunContext, RunOptions
from context_lab.agent.runner import Runner, UserInput
from context_lab.agent.session import AgentSession
from context_lab.agent.tool_execution import replace_surrogates
from context_lab.agent.tools import ToolCall, ToolFunction, index_tools
from context_lab.agent.variables import Variables
from context_lab.assembly import ContextPipeline
from context_lab.capture import get_current_labels
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.config.settings import DEFAULT_AGENT_BUDGET
from context_lab.core import Json, Window
from context_lab.errors import BadInput
from context_lab.formatting import pluralize
from context_lab.lab import Lab
from context_lab.providers import catalog
from context_lab.providers.detection import DEFAULT_API_NAME
from context_lab.providers.message_editor import copy_json
from context_lab.providers.scope import get_scope

if TYPE_CHECKING:
    from context_lab.agent.output_schema import OutputSchema

_RESERVED_REQUEST_FIELDS = ("model", "messages", "tools", "stream", "stream_options", "n")
_UNMANAGED_SETTINGS = {"max_steps", "budget", "context_window", "prices"}  # for context=False


class Agent(Runner):
    """Runs a model in a loop with plain functions as tools, assembling the window at each step.

    Args:
        model: None for the embedded model; a GGUF file or repository; or a hosted model's name.
        client: A sync or async `openai` client. `base_url` and `api_key` create one.
        context: A Config. True manages the window with the defaults, False does not manage it,
            and None compacts only if there are tools. `settings` override it. `config` is an alias.
        history: Chat Completions messages to start from, instead of a saved conversation.
        name, user: The keys of the conversation and the memory, in `lab` or the recording Lab.
        output: A type or JSON schema that answers must match.
        approve: Decides on each call that needs approval. Without it, the run stops to ask.
        options: Other fields of the request, such as temperature.
    """

    def __init__(
        self,
        instructions: str | None = None,
        tools: Iterable[ToolFunction] | None = None,
        model: str | os.PathLike[str] | None = None,
        client: Any = None,
        context: ConfigLike | bool = None,
        history: Iterable[Json] | None = None,
        name: str | None = None,
        user: str | None = None,
        *,
        config: ConfigLike = None,
        description: str | None = None,
        knowledge: Iterable[Any] = (),
        retrievers: Iterable[Callable[[str], Any]] = (),
        output: Any = None,
        approve: Callable[[ToolCall], Any] | None = None,
        options: Mapping[str, Any] | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        clock: Callable[[], float] = time.time,
        lab: Lab | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(instructions, str | None):
            raise BadInput(f"instructions must be a string, not {type(instructions).__name__}.")
        if config is not None and context not in (None, True):
            raise BadInput("context= and config= both set the settings: pass only one of them.")
        context = context if config is None else config
        self.instructions = replace_surrogates(instructions or "")
        self.description = description
        self.name = name
        self.user = None if user is None else str(user)
        self.tools = index_tools([tools] if callable(tools) else tools or ())
        self.model_client = ModelClient(model, client, base_url, api_key)
        self.output = None if output is None else _create_output_schema(output)
        self.options = _validate_request_options(options or {})
        self.approver = approve
        self.clock = clock
        self._is_managed = context is not False
        self._compacts_with_tools = context is None and not settings
        is_single_source = isinstance(knowledge, str | os.PathLike)
        self._knowledge = [knowledge] if is_single_source else list(knowledge)
        self._retrievers = [retrievers] if callable(retrievers) else list(retrievers)
        # A name alone would give every user the same saved conversation and memory.
        self._storage_user = self.user
        if name is not None and user is None:
            self._storage_user = get_scope(
                DEFAULT_API_NAME, self.options, get_current_labels()
            ).user
        self.session = AgentSession(
            self._create_conversation(history),
            _resolve_config(context, settings, has_tools=bool(self.tools)),
            self._create_pipeline,
            lab,
        )

    def __repr__(self) -> str:
        name = f" {self.name}" if self.name else ""
        return f"<Agent{name}: {pluralize(len(self.tools), 'tool')}>"

    @property
    def model(self) -> str:
        return self.model_client.model

    @property
    def config(self) -> Config:
        return self.session.config

    @config.setter
    def config(self, config: Config) -> None:
        self.session.configure(config)

    @property
    def history(self) -> list[Json]:
        """The full, uncompacted conversation, as Chat Completions messages."""
        self.session.attach_lab()
        return [copy_json(entry.message) for entry in self.session.conversation.get_entries()]

    @property
    def variables(self) -> Variables:
        """The tool results that were too large to send, by variable name."""
        return self.session.variables

    @property
    def memory(self) -> AgentMemory:
        """The agent's memory of its user, which can be listed, edited and forgotten."""
        return AgentMemory(self.session.attach_lab().pipeline)

    def assemble(self, text: str | list[Json]) -> Window:
        """Return the first window that `run(text)` would send, without side effects."""
        self.session.attach_lab()
        turn = self._create_turn(text, is_handoff=False)
        return AgentLoop(self._create_run_context(turn, RunOptions())).preview_first_window()

    def reset(self) -> None:
        """Start a new conversation. The memory and the recorded traces are retained."""
        self.session.reset(self._create_conversation(history=()))

    def wait(self) -> None:
        """Wait for pending memory updates. A script should call this before it exits."""
        self.session.assembler.pipeline.wait_for_memory()

    def generate_effects(self, user_input: UserInput, options: RunOptions) -> Effects[Result]:
        approval = turn = None
        if isinstance(user_input, Approval):
            approval = user_input
        else:
            turn = self._create_turn(user_input, is_handoff=options.is_handoff)
        yield from call_blocking(self._prepare_run, options)
        if (turn := turn or self.session.conversation.get_pending_turn()) is None:
            raise BadInput("No call is waiting for approval.")
        return (yield from AgentLoop(self._create_run_context(turn, options)).run_turn(approval))

    def _prepare_run(self, options: RunOptions) -> None:
        """Attach the lab, connect to the model, and adapt the config to the model and the team."""
        self.session.attach_lab()
        context_window = self.model_client.connect()
        if context_window and not (
            self.config.context_window or catalog.get_context_window(self.model)
        ):
            self.config = self.config.replace(context_window=context_window)
        if options.worker_tools and self._compacts_with_tools and not self.config.auto_compact:
            self.config = self.config.replace(auto_compact=True)

    def _create_turn(self, content: str | list[Json], *, is_handoff: bool) -> ConversationTurn:
        if _is_content_parts(content):
            message = {"role": "user", "content": copy_json(content)}
            return ConversationTurn([ConversationEntry(message, self.clock())])
        if not isinstance(content, str) or not content.strip():
            raise BadInput(
                "The input must be some text, or content parts; messages go in history=."
            )
        text = sent_text = replace_surrogates(content)
        if is_handoff and self._is_managed and self.config.deduplicate:
            sent_text = replace_repeated_passages(text, {})
        message = {"role": "user", "content": sent_text}
        entry = ConversationEntry(message, self.clock(), is_handoff=is_handoff)
        if sent_text != text:
            entry = replace(entry, reason="deduplicate", original=text)
        return ConversationTurn([entry])

    def _create_run_context(self, turn: ConversationTurn, options: RunOptions) -> RunContext:
        return RunContext(
            agent_name=options.member_name or self.name,
            user=self.user,
            instructions=self.instructions,
            tools=self.tools,
            model_client=self.model_client,
            request_options=self.options,
            output_schema=self.output,
            approver=self.approver,
            clock=self.clock,
            is_managed=self._is_managed,
            session=self.session,
            turn=turn,
            options=options,
        )

    def _create_conversation(self, history: Iterable[Json] | None) -> AgentConversation:
        return AgentConversation(self.name, self._storage_user, history, self.instructions)

    def _create_pipeline(self, lab: Lab | None) -> ContextPipeline:
        return ContextPipeline(
            self.config,
            agent_defaults=self._is_managed,
            name=self.name,
            user=self._storage_user,
            notes=lab.notes if lab else None,
            clock=self.clock,
            call_model=self.model_client.send_side_call,
            api=DEFAULT_API_NAME,
            knowledge=self._knowledge,
            retrievers=self._retrievers,
        )


def _is_content_parts(value: object) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(part, dict) and "type" in part for part in value)


def _resolve_config(context: ConfigLike | bool, settings: Json, *, has_tools: bool) -> Config:
    if context is False:
        if conflicts := sorted(settings.keys() - _UNMANAGED_SETTINGS):
            raise BadInput(f"context=False disables {conflicts[0]}: pass only one of them.")
        return Config(**settings, auto_compact=False, deduplicate=False)
    config = Config.from_source(None if context is True else context, **settings)
    if context is None and not settings and not has_tools:
        config = config.replace(auto_compact=False, smart_context="auto")  # assembly still runs
    return config.replace(budget=config.budget or DEFAULT_AGENT_BUDGET)


def _create_output_schema(output_type: Any) -> OutputSchema:
    from context_lab.agent.output_schema import OutputSchema  # pydantic is slow to import

    return OutputSchema(output_type)


def _validate_request_options(options: Mapping[str, Any]) -> Json:
    if reserved := sorted(options.keys() & _RESERVED_REQUEST_FIELDS):
        raise BadInput(f"options cannot set {reserved[0]}, because the agent sets that field.")
    return dict(options)
