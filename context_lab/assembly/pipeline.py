"""Convert a request with the full history to the request to send: assembly, then compaction."""

import time
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from context_lab.assembly.dependencies import AssemblyDependencies, MemoryOwner
from context_lab.assembly.request_converter import RequestConverter
from context_lab.compaction import Compaction, HistoryCompactor
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.config.settings import DEFAULT_AGENT_BUDGET, SETTINGS
from context_lab.core import Call, Json, Window
from context_lab.errors import NotFound
from context_lab.providers import Calibration, WindowBuilder
from context_lab.providers.message_editor import copy_json

if TYPE_CHECKING:
    from context_lab.assembly.assembler import WindowAssembler
    from context_lab.assembly.citations import Reference
    from context_lab.assembly.draft import Reminder
    from context_lab.assembly.knowledge import Retriever
    from context_lab.memory import Memory
    from context_lab.memory.worker import ModelCaller
    from context_lab.storage import KeyValueStore

# On by default for an Agent. Any other caller must set them explicitly.
AGENT_DEFAULT_SETTINGS = frozenset({"smart_context", "optimize_prompt"})
ASSEMBLY_SETTINGS = frozenset(
    name for name, setting in SETTINGS.items() if setting.group in ("Assembly", "Memory")
)


def has_assembly_settings(config: Config) -> bool:
    """Return whether `config` explicitly sets an assembly or memory setting."""
    return not ASSEMBLY_SETTINGS.isdisjoint(config.explicit_settings)


class ContextPipeline:
    """Builds the windows of one conversation, from the full history at every step.

    It is not thread-safe. `Compactor`, `managed`, `Agent` and `replay` each keep one for every
    conversation.

    Args:
        config: The settings.
        agent_defaults: Apply an Agent's defaults. Otherwise only explicit assembly settings apply.
        name: The agent's name. With `user`, it is the key of the memory in `notes`.
        user: The user's id.
        thread: Replaces a missing `user` in that key. With none of the three, memory is private.
        notes: Stores the memory. The default is an in-memory store.
        clock: Returns the current time, in seconds since the epoch.
        call_model: Returns the text that answers a Chat Completions request, for side calls.
        knowledge: The documents, entities and terms to search.
        retrievers: Functions from a query to texts.
        api: The name of the requests' API. By default it is detected.
        summarizer: Like `call_model`, but only for compaction. It implies `llm_summarize`.
    """

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        agent_defaults: bool = False,
        name: str | None = None,
        user: str | None = None,
        thread: str | None = None,
        notes: KeyValueStore | None = None,
        clock: Callable[[], float] = time.time,
        call_model: ModelCaller | None = None,
        knowledge: Any = (),
        retrievers: Retriever | Iterable[Retriever] = (),
        api: str | None = None,
        summarizer: ModelCaller | None = None,
    ) -> None:
        self._has_agent_defaults = agent_defaults
        self._notes = notes
        self._clock = clock
        self._call_model = call_model
        self._api = api
        self._summarizer = summarizer
        self._calibration = Calibration()
        self._assembler: WindowAssembler | None = None
        config = Config.from_source(config)
        owner = MemoryOwner.create(name, user, thread)
        self._dependencies = AssemblyDependencies.create(
            config, owner, notes, knowledge, retrievers
        )
        self.configure(config)

    def __repr__(self) -> str:
        return f"<ContextPipeline {self.config!r}>"

    def configure(self, config: Config) -> None:
        """Use `config` from the next step on. Memory, timestamps and calibration are retained."""
        if self._has_agent_defaults and config.budget is None:
            config = config.replace(budget=DEFAULT_AGENT_BUDGET)
        self.config, self._settings = config, config.to_dict()
        if self._notes:
            self._notes.add_redact_patterns(config.redact)
        summarizer = self._summarizer or (self._call_model if config.llm_summarize else None)
        self._compactor = HistoryCompactor(config, summarizer)
        self._converter = RequestConverter(config, self._api)
        self._response_builder: WindowBuilder | None = None
        self._dependencies = replace(self._dependencies, config=self._get_assembly_config())
        if self._assembler:
            self._assembler.configure(self._dependencies)
        elif (
            self._has_agent_defaults
            or self._dependencies.has_retrieval
            or has_assembly_settings(config)
        ):
            self._get_assembler()

    def create_successor(self) -> ContextPipeline:
        """Return a new conversation's pipeline, with the same settings, knowledge and memory."""
        successor = copy(self)
        successor._assembler = self._assembler and self._assembler.create_successor()
        successor._calibration = Calibration()
        successor.configure(self.config)
        return successor

    def copy_compaction_state(self, source: ContextPipeline) -> None:
        """Reuse the compacted history, but not the memory, of `source`. Its config must match."""
        self._compactor.state = source._compactor.state

    def parse_request(self, request: Json | Window) -> Window:
        """Return the window of `request` before assembly."""
        return self._converter.parse_request(request)

    def __call__(
        self,
        request: Json | Window,
        times: Sequence[float | None] | None = None,
        hidden: int | None = None,
        ratio: float = 1.0,
        *,
        reminders: Sequence[Reminder] = (),
        reserve: int = 0,
        force: bool = False,
        preview: bool = False,
    ) -> Compaction:
        """Assemble and compact `request`, and return the result.

        Args:
            request: The full history. For a Window, the result shares its messages.
            times: The time of each message. The default is when this pipeline first saw it.
            hidden: The tokens that are billed but not in the request. If None, `hidden` and
                `ratio` come from the calibration, or from `request` if it is a Window.
            ratio: Billed tokens per counted token.
            reminders: Texts that are appended at this step only.
            reserve: The tokens to leave free for what the caller will add.
            force: Compact even below the trigger.
            preview: Call no chat model and change no state.
        """
        if hidden is None and not isinstance(request, Window):
            hidden, ratio = self._calibration.get_correction(request)
        hidden = hidden or 0
        compact = partial(
            self._compactor.preview if preview else self._compactor.compact,
            builder=self._converter.builder,
            force=force,
        )
        if self._assembler or reminders:
            before = self._converter.parse_request(request, hidden + reserve, ratio)
            result = self._get_assembler().assemble_window(
                before,
                compact,
                self._converter.builder,
                times=times or (),
                reminders=reminders,
                preview=preview,
            )
        else:
            result = compact(self._converter.parse_request(request, hidden, ratio), reserve=reserve)
        if isinstance(request, Window):
            return result
        outgoing = self._converter.build_request(request, result.before, result.after)
        return replace(result, body=outgoing)

    def get_labels(self, result: Compaction) -> dict[str, Any]:
        """Return the fields of `Labels` with which to record the call that sends `result`."""
        before = None if result.after is result.before else result.before.call.body
        return {"before": before, "changes": result.changes, "settings": self._settings}

    def record_usage(self, window: Window) -> None:
        """Calibrate the counts of later steps from the reported usage of `window`."""
        self._calibration.add_window(window)

    def record_answer(self, reply: Sequence[Json]) -> None:
        """Start the memory updates for `reply`, the final answer to the last step."""
        if self._assembler:
            self._assembler.record_answer(
                self._converter.builder.parse_message(copy_json(raw)) for raw in reply
            )

    def record_call(self, call: Call, sent: Window) -> None:
        """Record the usage and any final answer of `call`, a successful call that sent `sent`."""
        self._response_builder = self._response_builder or WindowBuilder(self.config)
        self._response_builder.continue_from(sent)
        window = self._response_builder.build_window(call)
        if not window.has_exact_tokenizer:
            self.record_usage(window)
        if all(block.kind != "call" for message in window.reply for block in message.blocks):
            self.record_answer([message.raw for message in window.reply])

    def wait_for_memory(self, timeout: float | None = None) -> None:
        """Wait for the memory updates that have been started, for up to `timeout` seconds."""
        if self._assembler:
            self._assembler.memory_updater.wait_for_jobs(timeout)

    def get_tools(self) -> list[Callable[..., str]]:
        """Return the functions that the settings add to an agent's tools."""
        tools: list[Callable[..., str]] = []
        if self.config.strategy == "non_destructive":
            tools.append(self.recall)
        if self.config.saved_facts:
            tools.append(self.save_facts)
        return tools

    # The names and docstrings of `recall` and `save_facts` are sent to the model as tool schemas.

    def recall(self, ref: str) -> str:
        """Read messages that were hidden to save space.

        Args:
            ref: The reference that their stub gives, such as "4-7".
        """
        return self._compactor.recall(ref)

    def save_facts(self, field: str, value: str) -> str:
        """Save a new fact that the user has just stated. Not for questions: saved facts are shown.

        Args:
            field: What the fact is about: a field of the saved facts.
            value: The fact. Empty to clear it.
        """
        field_name = self._dependencies.saved_facts.save_field(field, str(value), self._clock())
        return f"{field_name}: {value or '(cleared)'}"

    @property
    def notes(self) -> KeyValueStore:
        """The store of this pipeline's memory."""
        return self._dependencies.notes

    def list_memories(self) -> tuple[Memory, ...]:
        """Return the memories of this agent and user, and none of any other."""
        from context_lab.memory.entries import list_memories_in_scope

        return list_memories_in_scope(self.notes, self._dependencies.scope)

    @property
    def local_date(self) -> str | None:
        """The ISO date of the last step's input in the `timezone` setting."""
        local_date = self._assembler and self._assembler.state.local_date
        return local_date.isoformat() if local_date else None

    @property
    def references(self) -> tuple[Reference, ...]:
        """The documents, entities and terms in the last window."""
        return self._assembler.state.references if self._assembler else ()

    def find_citations(self, answer: str) -> tuple[Reference, ...]:
        """Return the last window's sources and tool results that `answer` is based on."""
        return self._assembler.find_citations(answer) if self._assembler else ()

    def resolve_reference(self, reference_id: str) -> Reference:
        """Return the source that an answer cited as `reference_id`."""
        sent_references = self._assembler.sent_references if self._assembler else {}
        if reference := sent_references.get(reference_id.strip("[]")):
            return reference
        raise NotFound(f"No source with the id {reference_id!r} was sent in this conversation.")

    def _get_assembly_config(self) -> Config:
        """Return the config with an Agent's defaults turned off, unless they apply."""
        if self._has_agent_defaults:
            return self.config
        disabled_settings = AGENT_DEFAULT_SETTINGS - self.config.explicit_settings
        return self.config.replace(**dict.fromkeys(disabled_settings, False))

    def _get_assembler(self) -> WindowAssembler:
        """Import and create the assembler on first use, so that plain compaction starts faster."""
        if self._assembler is None:
            from context_lab.assembly.assembler import WindowAssembler
            from context_lab.assembly.memory_updates import MemoryUpdater

            updater = MemoryUpdater(self._call_model)
            self._assembler = WindowAssembler(self._dependencies, self._clock, updater)
        return self._assembler
