"""The agent: its loop, tools, teams and debugger."""

from context_lab.agent.agent import Agent
from context_lab.agent.background_tools import progress
from context_lab.agent.breakpoints import Breakpoint
from context_lab.agent.debugger import Paused
from context_lab.agent.result import Approval, Result
from context_lab.agent.teams import Manager, Parallel, Routed, Sequential, Team
from context_lab.agent.tools import Tool, ToolCall, ask_user, tool

__all__ = [
    "Agent",
    "Approval",
    "Breakpoint",
    "Manager",
    "Parallel",
    "Paused",
    "Result",
    "Routed",
    "Sequential",
    "Team",
    "Tool",
    "ToolCall",
    "ask_user",
    "progress",
    "tool",
]
