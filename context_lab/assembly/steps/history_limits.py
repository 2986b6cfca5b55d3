"""The assembly steps that drop earlier turns by message count, age and calendar day."""

from collections.abc import Sequence
from datetime import date, datetime
from zoneinfo import ZoneInfo

from context_lab.assembly.draft import AssemblyDraft
from context_lab.core import Message
from context_lab.core.turns import Turn, has_tool_blocks

type Timestamps = dict[tuple[str, int], float]  # by message hash and occurrence number


def assign_timestamps(
    messages: Sequence[Message],
    supplied_times: Sequence[float | None],
    previous_timestamps: Timestamps,
    now: float,
) -> Timestamps:
    """Return each message's time, in order: the supplied one, or else when it was first seen."""
    occurrence_counts: dict[str, int] = {}
    timestamps: Timestamps = {}
    for index, message in enumerate(messages):
        occurrence = occurrence_counts[message.hash] = occurrence_counts.get(message.hash, 0) + 1
        key = (message.hash, occurrence)
        supplied_time = supplied_times[index] if index < len(supplied_times) else None
        is_new_input = index == len(messages) - 1 and message.is_user_input
        if supplied_time is not None:
            timestamps[key] = supplied_time
        else:
            timestamps[key] = now if is_new_input else previous_timestamps.get(key, now)
    return timestamps


def get_local_date(draft: AssemblyDraft) -> date | None:
    """Return the date of the current input in the `timezone` setting, or None if that is unset."""
    if not draft.config.timezone:
        return None
    return datetime.fromtimestamp(get_input_time(draft), ZoneInfo(draft.config.timezone)).date()


def get_input_time(draft: AssemblyDraft) -> float:
    """Return the time of the current input, which is the same for all steps of its turn."""
    return draft.times[draft.current_turn.first_index]


def drop_previous_days(draft: AssemblyDraft) -> None:
    """Drop the turns of earlier days, except for the last `carry_over` inputs and their answers."""
    timezone, local_date = draft.config.timezone, get_local_date(draft)
    if timezone is None or local_date is None:
        return
    midnight = datetime.combine(local_date, datetime.min.time(), ZoneInfo(timezone)).timestamp()
    past_turns = [
        turn for turn in draft.get_earlier_turns() if draft.times[turn.first_index] < midnight
    ]
    dropped_count = max(0, len(past_turns) - draft.config.carry_over)
    for turn in past_turns[:dropped_count]:
        draft.drop_turn(turn, "timezone")
        draft.thread_start = turn.indexes[-1] + 1
    for turn in past_turns[dropped_count:]:
        _drop_tool_rounds(draft, turn, "carry_over")


def apply_lookback(draft: AssemblyDraft) -> None:
    """Drop the turns that are older than `lookback_hours`."""
    hours = draft.config.lookback_hours
    if hours is not None:
        cutoff_time = get_input_time(draft) - hours * 3600
        for turn in draft.get_earlier_turns():
            if draft.times[turn.first_index] < cutoff_time:
                draft.drop_turn(turn, "lookback_hours")


def drop_earlier_tool_rounds(draft: AssemblyDraft) -> None:
    """Drop the tool calls and results of earlier turns, unless `keep_tool_results` is set."""
    if not draft.config.keep_tool_results:
        for turn in draft.get_earlier_turns():
            _drop_tool_rounds(draft, turn, "keep_tool_results")


def apply_history_limit(draft: AssemblyDraft) -> None:
    """Keep the latest complete turns that have at most `history_limit` messages in total."""
    remaining_count = draft.config.history_limit
    if remaining_count is not None:
        for turn in reversed(draft.get_earlier_turns()):
            if remaining_count >= 0:
                remaining_count -= sum(index in draft.retained for index in turn.indexes)
            if remaining_count < 0:
                draft.drop_turn(turn, "history_limit")


def _drop_tool_rounds(draft: AssemblyDraft, turn: Turn, reason: str) -> None:
    tool_rounds = [
        indexes
        for indexes in turn.rounds
        if has_tool_blocks(draft.messages, indexes)
        and not draft.messages[indexes[-1]].is_user_input
    ]
    draft.drop_turn(turn, reason, tool_rounds)
