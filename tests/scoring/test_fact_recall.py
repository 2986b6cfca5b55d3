import pytest

import context_lab as cl
from context_lab.scoring.fact_recall import RecallCount, find_needed_facts, score_facts
from context_lab.scoring.values import contains_value, normalize_text
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_chat_trace,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)


def score_with_replaced_result(text):
    def replace_result(history):
        return (
            history
            if len(history) < 6
            else [*history[:3], make_tool_result_message("c1", text), *history[4:]]
        )

    return score_facts(
        find_needed_facts(make_chat_trace(SUPPORT_MESSAGES)),
        make_chat_trace(SUPPORT_MESSAGES, replace_result),
    )


def test_only_values_from_earlier_messages_are_needed():
    scored = cl.facts(make_chat_trace(SUPPORT_MESSAGES))
    assert [(fact.kind, fact.text, fact.step, fact.kept) for fact in scored.all] == [
        ("value", "A-12345", 3, True),
        ("constraint", "Never contact me by phone.", 4, True),
    ]


def test_kept_fraction_is_none_without_needed_facts():
    assert (
        cl.facts(
            make_chat_trace([make_user_message("Hi"), make_assistant_message("Hello")])
        ).values.kept_fraction
        is None
    )


@pytest.mark.parametrize(
    ("text", "kept_count"),
    [
        ("[cleared]", 0),
        ("ids: A-12345, B-777", 0),
        ("order=A-123456 item=lamp price=49.5", 0),
        ("order=A-12345 item=lamp price=49.5", 1),
        ("A-12345" + " filler" * 200 + " lamp 49.5 delivered", 0),
    ],
)
def test_a_value_counts_only_with_most_of_its_record(text, kept_count):
    assert score_with_replaced_result(text).values == RecallCount(kept_count, 1)


def test_loss_is_attributed_to_the_compaction_step():
    assert {
        step: [fact.text for fact in lost]
        for step, lost in score_with_replaced_result("-").losses.items()
    } == {2: ["A-12345"]}


def test_fact_kinds_are_counted_separately():
    trace = make_chat_trace(
        SUPPORT_MESSAGES,
        lambda history: history if len(history) < 8 else [history[0], *history[2:]],
    )
    scored = cl.facts(trace, expect=["my lamp", "policy", "ZX-900", "never said"])
    assert (scored.values, scored.constraints, scored.expected) == (
        RecallCount(1, 1),
        RecallCount(0, 1),
        RecallCount(2, 4),
    )


def test_paths_and_names_in_commands_are_needed():
    chat = [
        make_user_message("Fix the bug"),
        make_assistant_message("```bash\ngrep -r parse .\n```"),
        make_user_message(
            "<output>/repo/src/io_tools.py: def parse_header(x): # never fails</output>"
        ),
        make_tool_call_message("c", "bash", command="sed -n 1,9p src/io_tools.py"),
        make_tool_result_message("c", "..."),
        make_assistant_message("The fault is in `parse_header`, on the 3rd line."),
    ]
    assert "parse_header" in {fact.text for fact in cl.facts(make_chat_trace(chat)).all}
    assert cl.facts(make_chat_trace(chat)).constraints.total == 0


@pytest.mark.parametrize(
    ("text", "value", "is_found"),
    [
        ("on 2024-05-20T10:00", "2024-05-20", True),
        ("$1,200 in all", "1200", True),
        ("id 51200", "1200", False),
        ('"a\\nfoo_bar"', "foo_bar", True),
        ('"Jos\\u00e9"', "José", True),
        ("订单12345号", "12345", True),
    ],
)
def test_value_matches_at_word_boundaries_after_normalization(text, value, is_found):
    assert contains_value(normalize_text(text), value) is is_found
