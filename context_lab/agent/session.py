"""The state that an agent keeps between runs, and its connection to a lab's storage."""

from collections.abc import Callable
from dataclasses import replace

from context_lab.agent.assembler import AgentAssembler
from context_lab.agent.background_tools import BackgroundOperations
from context_lab.agent.call_log import ConversationCallLog
from context_lab.agent.conversation import AgentConversation
from context_lab.agent.tools import Tool, tool
from context_lab.agent.variables import Variables
from context_lab.assembly import ContextPipeline
from context_lab.config import Config
from context_lab.lab import Lab

_SETTING_BY_TOOL_NAME = {"recall": "strategy", "save_facts": "saved_facts"}


class AgentSession:
    """A conversation with its config, pipeline, variables, background operations and calls.

    The lab is resolved on use, because an agent is often created before recording starts.
    """

    def __init__(
        self,
        conversation: AgentConversation,
        config: Config,
        create_pipeline: Callable[[Lab | None], ContextPipeline],
        lab: Lab | None,
    ) -> None:
        self.config = config
        self._create_pipeline = create_pipeline
        self._explicit_lab = self._lab = lab
        self._assembler: AgentAssembler | None = None
        self._setting_tools: dict[str, Tool] = {}
        self._start_conversation(conversation)

    @property
    def assembler(self) -> AgentAssembler:
        return self._assembler or self.attach_lab()

    @property
    def variables(self) -> Variables:
        if self._assembler is None:
            self.attach_lab()
        return self._variables

    def configure(self, config: Config) -> None:
        """Use `config` from the next window on."""
        if self._assembler:
            self._assembler.configure(config)
        self.config = config

    def reset(self, conversation: AgentConversation) -> None:
        """Replace the conversation and everything derived from it, except the memory."""
        self._start_conversation(conversation)
        self._set_pipeline(self.attach_lab().pipeline.create_successor(), self._lab)
        conversation.save()

    def attach_lab(self) -> AgentAssembler:
        """Synchronize with the explicit or recording lab, and return the assembler that uses it."""
        lab = self._explicit_lab or Lab.get_active() or self._lab
        if lab:
            self.conversation.attach_storage(lab.notes)
            self._variables.load_from_entries(
                entry for turn in self.conversation.turns for entry in turn.entries
            )
        # Without a name or a user, the memory has no key under which a lab could store it.
        has_new_storage = lab is not self._lab and self.conversation.has_owner
        if self._assembler and not has_new_storage:
            return self._assembler
        if lab and self._assembler and self._lab is None:
            _copy_memory(self._assembler.pipeline, lab)
        return self._set_pipeline(self._create_pipeline(lab), lab)

    def get_setting_tools(self) -> list[Tool]:
        """Return the tools that settings add, such as recall."""
        functions = self.assembler.pipeline.get_tools()
        for function in functions:
            if (name := function.__name__) not in self._setting_tools:
                setting = _SETTING_BY_TOOL_NAME.get(name, name)
                self._setting_tools[name] = replace(tool(function), reason=setting)
        return [self._setting_tools[function.__name__] for function in functions]

    def _start_conversation(self, conversation: AgentConversation) -> None:
        self.conversation = conversation
        self.call_log = ConversationCallLog()
        self.operations = BackgroundOperations()
        self._variables = Variables()

    def _set_pipeline(self, pipeline: ContextPipeline, lab: Lab | None) -> AgentAssembler:
        self._lab = lab
        self._setting_tools = {}
        self._assembler = AgentAssembler(pipeline, self.config)
        return self._assembler


def _copy_memory(pipeline: ContextPipeline, lab: Lab) -> None:
    """Copy the memory that `pipeline` built before recording started into `lab`."""
    pipeline.wait_for_memory()
    for note in pipeline.notes.list():
        lab.notes.put(note.kind, note.scope, note.key, note.value, note.vector)
