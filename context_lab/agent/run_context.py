"""The options of a run, and the context that its model steps and tool steps share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from context_lab.agent.call_log import ConversationCallLog
from context_lab.agent.conversation import ConversationEntry, ConversationTurn
from context_lab.agent.model_client import ModelClient
from context_lab.agent.session import AgentSession
from context_lab.agent.tools import Tool, ToolCall
from context_lab.assembly.draft import Reminder
from context_lab.config import Config
from context_lab.core import Json

if TYPE_CHECKING:
    from context_lab.agent.output_schema import OutputSchema


@dataclass(frozen=True, slots=True)
class RunOptions:
    """The options that the caller or the enclosing team sets for one run.

    A team passes its own `thread` and `call_log` to its members, so that they share one trace.
    """

    stream: bool = False
    debug: bool = False  # pause before each model call
    thread: str | None = None
    call_log: ConversationCallLog | None = field(default=None, repr=False)
    member_name: str | None = None  # the agent's name within its team
    worker_tools: tuple[Tool, ...] = ()  # the tools with which a `Manager` calls its workers
    is_handoff: bool = False  # the input was written by other agents


@dataclass(eq=False, repr=False, kw_only=True)
class RunContext:
    """One run of an agent: the agent's definition, its session, and the turn in progress."""

    agent_name: str | None
    user: str | None
    instructions: str
    tools: Mapping[str, Tool]
    model_client: ModelClient
    request_options: Json  # extra request fields, such as temperature
    output_schema: OutputSchema | None
    approver: Callable[[ToolCall], Any] | None  # decides on calls that need approval
    clock: Callable[[], float]
    is_managed: bool  # false for `context=False`
    session: AgentSession
    turn: ConversationTurn
    options: RunOptions
    reminders: list[Reminder] = field(default_factory=list)  # for the next model call only

    @property
    def config(self) -> Config:
        return self.session.config

    @property
    def call_log(self) -> ConversationCallLog:
        return self.options.call_log or self.session.call_log

    def get_labels(self) -> Json:
        """Return the labels of this run's calls. With `timezone`, each day is a new thread."""
        thread = self.session.conversation.id
        timezone, input_time = self.config.timezone, self.turn.entries[0].time
        if timezone and input_time:
            thread += f"/{datetime.fromtimestamp(input_time, ZoneInfo(timezone)).date()}"
        labels = {
            "thread": self.options.thread or thread,
            "agent": self.agent_name,
            "user": self.user,
        }
        return {name: value for name, value in labels.items() if value is not None}

    def get_available_tools(self) -> dict[str, Tool]:
        """Return the tools that the model may call now. A user's tool overrides a built-in one."""
        tools = {
            tool.name: tool
            for tool in (*self.tools.values(), *self.options.worker_tools)
            if tool.is_available_to(self.user)
        }
        built_in_tools = self.session.get_setting_tools()
        if any(tool.background for tool in tools.values()):
            built_in_tools.insert(0, self.session.operations.tool)
        if self.session.variables:
            built_in_tools.append(self.session.variables.tool)
        return tools | {tool.name: tool for tool in built_in_tools if tool.name not in tools}

    def pop_reminders(self) -> list[Reminder]:
        """Return and clear `reminders`, followed by the status of each running operation."""
        reminders, self.reminders = self.reminders, []
        statuses = self.session.operations.describe_running()
        return reminders + [("background", status) for status in statuses]

    def save_entry(self, entry: ConversationEntry) -> None:
        """Append `entry` to the turn, and save the conversation."""
        self.turn.entries.append(entry)
        self.session.conversation.save(self.turn)

    def save_message(self, message: Json) -> None:
        self.save_entry(ConversationEntry(message, self.clock()))
