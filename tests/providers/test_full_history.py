import gc
import weakref

import pytest

from context_lab.providers.full_history import build_full_history
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_chat_trace,
    make_system_message,
    make_user_message,
)


def clear_old_results(history):
    old_results = [message for message in history[:-1] if message["role"] == "tool"]
    return [
        {**message, "content": "[cleared]"} if message in old_results else message
        for message in history
    ]


def summarise_history(history):
    return (
        history
        if len(history) < 6
        else [history[0], make_user_message("Summary: a lamp."), *history[-2:]]
    )


COMPACTIONS = {
    "none": lambda history: history,
    "last two": lambda history: [history[0], *history[1:][-2:]],
    "task and last two": lambda history: [*history[:2], *history[2:][-2:]],
    "cleared": clear_old_results,
    "summarised": summarise_history,
}


def restore_messages(messages, compact):
    """Return the full history of each step of a trace whose framework applies `compact`."""
    steps = build_full_history(make_chat_trace(messages, compact))
    return [[message.raw for message in (*step.system_prefix, *step.body)] for step in steps]


@pytest.mark.parametrize("compact", COMPACTIONS.values(), ids=COMPACTIONS)
def test_full_history_is_restored(compact):
    expected = [SUPPORT_MESSAGES[:length] for length in (2, 4, 6, 8, 10)]
    assert restore_messages(SUPPORT_MESSAGES, compact) == expected


def test_restored_history_excludes_the_summary():
    def replace_with_summary(history):
        if len(history) < 8:
            return history
        return [history[0], make_user_message("Summary: lamp"), *history[7:]]

    assert restore_messages(SUPPORT_MESSAGES, replace_with_summary)[-1] == SUPPORT_MESSAGES[:10]


def test_each_step_keeps_its_own_instructions():
    def add_timestamp(history):
        return [make_system_message(f"It is {len(history)}:00"), *history[1:]]

    expected = [make_system_message("It is 10:00"), *SUPPORT_MESSAGES[1:10]]
    assert restore_messages(SUPPORT_MESSAGES, add_timestamp)[-1] == expected


def test_reminder_moved_to_the_end_does_not_accumulate():
    def add_reminder(history):
        return [*history, make_user_message(f"Reminder {len(history)}")]

    expected = [*SUPPORT_MESSAGES[:10], make_user_message("Reminder 10")]
    assert restore_messages(SUPPORT_MESSAGES, add_reminder)[-1] == expected


def test_repeated_messages_under_a_sliding_window_are_all_kept():
    messages = []
    for index in range(5):
        messages += [make_user_message("go"), make_assistant_message(f"ok {index}")]
    assert restore_messages(messages, lambda history: history[-3:])[-1] == messages[:-1]


@pytest.mark.parametrize("compact", COMPACTIONS.values(), ids=COMPACTIONS)
def test_steps_share_the_nodes_of_their_full_history(compact):
    steps = build_full_history(make_chat_trace(SUPPORT_MESSAGES, compact))
    assert all(steps[-1].body[: len(step.body)] is step.body for step in steps)


def test_full_history_is_built_once_and_freed_with_the_trace():
    trace = make_chat_trace(SUPPORT_MESSAGES)
    assert build_full_history(trace) is build_full_history(trace)
    window = weakref.ref(trace[0])
    del trace
    gc.collect()
    assert window() is None
