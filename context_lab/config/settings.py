"""The definition of each setting: its default, validator and description."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from context_lab.config.validators import (
    FrozenDict,
    Validator,
    allow_callable,
    create_choice_validator,
    create_fraction_validator,
    create_integer_validator,
    create_list_validator,
    create_mapping_validator,
    validate_boolean,
    validate_boolean_or_auto,
    validate_facts_template,
    validate_non_negative_number,
    validate_pattern,
    validate_text,
    validate_text_or_pattern,
    validate_timezone,
    validate_url_without_credentials,
)
from context_lab.core import Segment
from context_lab.core.block import SEGMENTS

# Strategies are discovered by file name, without importing them. The default is first.
_STRATEGY_FILES = (Path(__file__).parents[1] / "compaction" / "strategies").glob("[!_]*.py")
STRATEGIES = tuple(
    sorted((file.stem for file in _STRATEGY_FILES), key=lambda name: (name != "smart", name))
)
DEFAULT_AGENT_BUDGET = 50_000
MAX_RELIABLE_TOKENS = 200_000  # the window size above which answer quality is unpredictable


@dataclass(frozen=True)
class SettingDefinition:
    """The name, group, default, validator and description of one setting."""

    name: str
    group: str  # the heading under which the setting is listed
    default: Any
    validate: Validator
    description: str


SETTINGS: dict[str, SettingDefinition] = {}


class _SettingDeclaration:
    """Registers a setting under its attribute name, and replaces itself with the default."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __set_name__(self, owner: type, name: str) -> None:
        SETTINGS[name] = SettingDefinition(name, *self.arguments)
        setattr(owner, name, SETTINGS[name].default)


def _create_setting_factory(group: str) -> Callable[[Any, Validator, str], Any]:
    """Return a function that declares a setting of `group` in `DefaultSettings`."""
    return lambda default, validate, description: _SettingDeclaration(
        group, default, validate, description
    )


budget_setting = _create_setting_factory("Budget and overflow")
compaction_setting = _create_setting_factory("Compaction")
assembly_setting = _create_setting_factory("Assembly")
memory_setting = _create_setting_factory("Memory")
recording_setting = _create_setting_factory("Recording and display")

EMPTY_MAPPING = FrozenDict()
POSITIVE_INTEGER = create_integer_validator(1)
NON_NEGATIVE_INTEGER = create_integer_validator(0)
PRICE_MAPPING = create_mapping_validator(
    create_choice_validator(("input", "output", "cache_read", "cache_write")),
    validate_non_negative_number,
)
TextOrPattern = str | re.Pattern[str]


class DefaultSettings:
    """The settings as class attributes with their default values."""

    budget: int | None = budget_setting(
        None,
        POSITIVE_INTEGER,
        "Most input tokens, all segments counted; never more than the model's window less the "
        "reserve. An `Agent` takes 50,000 if it is unset.",
    )
    context_window: int | None = budget_setting(
        None, POSITIVE_INTEGER, "The model's window. Overrides the catalogue."
    )
    output_reserve: int = budget_setting(
        8_000,
        NON_NEGATIVE_INTEGER,
        "Tokens of the model's window kept for the reply; by default at most a quarter of it. "
        "The request's own output limit wins.",
    )
    history_ratio: float = budget_setting(
        0.6,
        create_fraction_validator(allow_zero=False),
        "A compaction brings the conversation down to this share of the space between the fixed "
        "part and the trigger.",
    )
    segment_limits: Mapping[str, int] = budget_setting(
        EMPTY_MAPPING,
        create_mapping_validator(create_choice_validator(SEGMENTS), NON_NEGATIVE_INTEGER),
        "Tokens allowed per segment.",
    )
    segment_rules: Mapping[Segment, tuple[str, ...]] = budget_setting(
        EMPTY_MAPPING,
        create_mapping_validator(
            create_choice_validator(SEGMENTS[:-2]),
            create_list_validator(validate_pattern),
        ),
        "Per segment, the tags or patterns that mark it in plain messages. A tag such as `<docs>` "
        "marks the text that it encloses; a regular expression marks its whole message part.",
    )
    auto_compact: bool = budget_setting(
        True, validate_boolean, "Compact when a window reaches the trigger."
    )
    compact_threshold: float = budget_setting(
        0.8,
        create_fraction_validator(allow_zero=False),
        "The trigger, as a share of the budget; never less than the fixed part plus half the room.",
    )

    compact_at: int | None = budget_setting(
        None, POSITIVE_INTEGER, "The trigger in tokens, in place of `compact_threshold`."
    )

    strategy: str | Callable[..., Any] = compaction_setting(
        "smart",
        allow_callable(create_choice_validator(STRATEGIES)),
        f"One of {', '.join(f'`{name}`' for name in STRATEGIES)}, or your own function.",
    )
    keep_recent_turns: int = compaction_setting(
        5,
        NON_NEGATIVE_INTEGER,
        "Turns left intact while the target allows. Each round of tool calls is a turn.",
    )
    keep_recent_messages: int | None = compaction_setting(
        None, NON_NEGATIVE_INTEGER, "The same in messages, in place of `keep_recent_turns`."
    )
    tool_output_max: int = compaction_setting(
        10_000, POSITIVE_INTEGER, "Tokens per tool output, at a compaction."
    )
    tool_limits: Mapping[str, int] = compaction_setting(
        EMPTY_MAPPING,
        create_mapping_validator(validate_text, POSITIVE_INTEGER),
        'Tokens per output, by tool name or `"*"` for any, applied as it arrives.',
    )
    pinned: tuple[TextOrPattern, ...] = compaction_setting(
        (),
        create_list_validator(validate_text_or_pattern),
        "Texts, patterns or tool names. A message that matches is never cut. A text with clear "
        r"signs of a regular expression, such as `\d` or `.*`, also matches as one.",
    )
    prune_after_tokens: int = compaction_setting(
        40_000,
        NON_NEGATIVE_INTEGER,
        "A compaction prunes tool outputs older than the latest this many tokens of them.",
    )
    clear_tools_at: int | None = compaction_setting(
        None,
        NON_NEGATIVE_INTEGER,
        "From this many tokens on, clear all but the latest tool outputs at each step.",
    )
    keep_tool_outputs: int = compaction_setting(
        3, NON_NEGATIVE_INTEGER, "How many outputs `clear_tools_at` leaves."
    )
    llm_summarize: bool = compaction_setting(
        False, validate_boolean, "A model writes the summaries."
    )
    summary_model: str | None = compaction_setting(
        None, validate_text, "The model that does; the conversation's if unset."
    )
    smart_tool_summarize: bool = compaction_setting(
        True,
        validate_boolean,
        "An output over its limit is summarised before it is clipped.",
    )
    tool_summarize_limits: Mapping[str, int] = compaction_setting(
        EMPTY_MAPPING,
        create_mapping_validator(validate_text, POSITIVE_INTEGER),
        "That limit, by tool name.",
    )
    deduplicate: bool = compaction_setting(
        True,
        validate_boolean,
        "Content repeated in a window, or handed between agents, is sent once and referred to.",
    )
    min_benefit: float = compaction_setting(
        0.05,
        create_fraction_validator(allow_zero=True),
        "A step that saves less than this share is undone, unless the window needs it to fit.",
    )

    history_limit: int | None = assembly_setting(
        None,
        NON_NEGATIVE_INTEGER,
        "Messages before the current input that may be included, in whole turns.",
    )
    lookback_hours: float | None = assembly_setting(
        None, validate_non_negative_number, "Older messages drop out."
    )
    smart_context: bool | str = assembly_setting(
        "auto",
        validate_boolean_or_auto,
        'Send the earlier messages that bear on the current input. `"auto"` does so only when the '
        "history passes the trigger.",
    )
    optimize_prompt: bool = assembly_setting(
        True,
        validate_boolean,
        "Lay out the instructions for the model's family, rewording nothing.",
    )
    timezone: str | None = assembly_setting(
        None,
        validate_timezone,
        "An IANA name. Gives the model today's date, and starts a new thread at local midnight.",
    )
    carry_over: int = assembly_setting(
        10, NON_NEGATIVE_INTEGER, "User messages, with their answers, taken into a new thread."
    )
    summarize_answers: bool = assembly_setting(
        False, validate_boolean, "The agent's earlier answers go in as summaries."
    )
    keep_tool_results: bool = assembly_setting(
        True, validate_boolean, "Tool results stay for later user turns."
    )
    variable_threshold: int = assembly_setting(
        7_000,
        POSITIVE_INTEGER,
        "A structured result above this many tokens becomes a named variable.",
    )
    enforce_thinking: bool = assembly_setting(
        False, validate_boolean, "The model reasons before it answers."
    )
    max_steps: int = assembly_setting(
        10,
        create_integer_validator(1),
        "Model calls per run that may use tools. At the limit, one more asks for the best answer "
        "so far.",
    )

    personalization: bool = memory_setting(
        False,
        validate_boolean,
        "Remember the user's identity, ownerships and preferences.",
    )
    personalization_model: str | None = memory_setting(
        None, validate_text, "The model that takes them down."
    )
    long_term_memory: bool = memory_setting(
        False,
        validate_boolean,
        "An observer summarises older messages, and a reflector condenses those.",
    )
    observe_after: int = memory_setting(
        30_000, POSITIVE_INTEGER, "Tokens of messages before the observer runs."
    )
    reflect_after: int = memory_setting(
        40_000, POSITIVE_INTEGER, "Tokens of observations before the reflector runs."
    )
    memory_scope: str = memory_setting(
        "thread",
        create_choice_validator(("thread", "user")),
        "Observations belong to the `thread` or the `user`.",
    )
    memory_model: str | None = memory_setting(
        None, validate_text, "The model for memory work; the conversation's if unset."
    )
    observer_model: str | None = memory_setting(
        None, validate_text, "The observer's model, if another."
    )
    reflector_model: str | None = memory_setting(
        None, validate_text, "The reflector's model, if another."
    )
    saved_facts: bool | str | Mapping[str, str] = memory_setting(
        False,
        validate_facts_template,
        "A template of facts that the agent keeps up to date, or True.",
    )
    memory_file: str | None = memory_setting(
        None,
        validate_text,
        "A Markdown file read at each step, up to 16,000 characters.",
    )
    memory_tokens: int = memory_setting(
        4_000, NON_NEGATIVE_INTEGER, "Tokens for all that is retrieved, once merged."
    )
    embedding_model: str | None = memory_setting(
        None, validate_text, "The embedding model; a small local one if unset."
    )
    embedding_url: str | None = memory_setting(
        None,
        validate_url_without_credentials,
        "The base URL of an OpenAI-compatible server that has that model.",
    )

    prices: Mapping[str, Mapping[str, float]] = recording_setting(
        EMPTY_MAPPING,
        create_mapping_validator(validate_text, PRICE_MAPPING),
        "By model, dollars per million `input`, `output`, `cache_read` and `cache_write` tokens.",
    )
    expect: tuple[TextOrPattern, ...] = recording_setting(
        (),
        create_list_validator(validate_text_or_pattern),
        "Texts that every later window should still hold.",
    )
    redact: tuple[str, ...] = recording_setting(
        (),
        create_list_validator(validate_pattern),
        "Regular expressions whose matches are never stored.",
    )
    save_text: bool = recording_setting(
        False, validate_boolean, "Keep message text in saved notebook outputs."
    )
