"""Presets of well-known policies. docs/compact.md lists their sources and deviations."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "support": {
        "budget": 50_000,
        "history_limit": 50,
        "max_steps": 10,
        "smart_context": True,
        "optimize_prompt": True,
    },
    "companion": {"personalization": True, "timezone": "UTC", "carry_over": 10},
    "praisonai": {
        "strategy": "smart",
        "compact_threshold": 0.8,
        "history_ratio": 0.6,
        "keep_recent_turns": 5,
        "tool_output_max": 10_000,
        "tool_limits": {"*": 10_000},
    },
    "langchain": {
        "strategy": "summarize",
        "keep_recent_messages": 20,
        "clear_tools_at": 100_000,
        "keep_tool_outputs": 3,
    },
    "anthropic": {
        "strategy": "summarize",
        "keep_recent_turns": 0,
        "compact_at": 150_000,
        "clear_tools_at": 100_000,
        "keep_tool_outputs": 3,
    },
    "mastra": {
        "history_limit": 10,
        "long_term_memory": True,
        "observe_after": 30_000,
        "reflect_after": 40_000,
    },
    "moveworks": {
        "lookback_hours": 24,
        "variable_threshold": 7_000,
        "max_steps": 10,
        "long_term_memory": False,
    },
    "masking": {"strategy": "prune_tools", "clear_tools_at": 0, "keep_tool_outputs": 10},
}
