import pytest

from context_lab.assembly import ContextPipeline
from tests.assembly.conversations import (
    RETURNS,
    ChatDriver,
    FakeClock,
    build_chat_request,
    build_small_talk,
    get_change_reasons,
)
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)


@pytest.mark.parametrize(("limit", "retained_count"), [(0, 0), (3, 2), (4, 4)])
def test_history_limit_cuts_at_whole_turns(start_chat, limit, retained_count):
    history = build_small_talk(4)
    sent = start_chat(history, history_limit=limit).send_input("And now?")
    assert sent.message_texts == [
        message["content"] for message in history[8 - retained_count :]
    ] + ["And now?"]
    assert "Be brief." in sent


def test_dropped_messages_are_reported_once_with_setting_and_tokens():
    pipeline, history = (
        ContextPipeline({"history_limit": 2}),
        [*build_small_talk(3), make_user_message("One")],
    )
    first = pipeline(build_chat_request(*history))
    assert get_change_reasons(first.changes) == {("dropped", "history_limit")}
    assert (
        sum(change.tokens_before for change in first.changes)
        == first.before.tokens - first.after.tokens
    )
    assert (
        len(
            pipeline(
                build_chat_request(*history, make_assistant_message("OK"), make_user_message("Two"))
            ).changes
        )
        == 2
    )


def test_a_pinned_result_stays_with_its_call_and_its_question():
    sent = ContextPipeline({"history_limit": 0, "pinned": ["orders"]})(
        build_chat_request(*SUPPORT_MESSAGES, make_user_message("Bye"))
    )
    assert sent.request["messages"] == [*SUPPORT_MESSAGES[:4], make_user_message("Bye")]


def test_retrieved_text_before_the_input_belongs_to_its_turn():
    last = [
        make_user_message("<knowledge>Lamps are lit.</knowledge>"),
        make_user_message("Are they?"),
    ]
    assert (
        ContextPipeline({"history_limit": 0})(build_chat_request(*RETURNS, *last)).request[
            "messages"
        ]
        == last
    )


def test_lookback_drops_older_turns(server):
    clock = FakeClock("2026-03-01T09:00")
    driver = ChatDriver("agent", server, lookback_hours=24, clock=clock)
    driver.send_input("First")
    clock.set_time("2026-03-02T08:59")
    assert "First" in driver.send_input("Second")
    clock.set_time("2026-03-02T09:01")
    assert driver.send_input("Third").message_texts == ["Second", "OK", "Third"]


def test_lookback_timestamps_messages_when_first_seen():
    clock = FakeClock("2026-03-01T09:00")
    pipeline = ContextPipeline({"lookback_hours": 1}, clock=clock)
    pipeline(build_chat_request(RETURNS[0]))
    clock.set_time("2026-03-01T11:00")
    assert pipeline(build_chat_request(*RETURNS, make_user_message("Hi"))).request["messages"] == [
        make_user_message("Hi")
    ]


def test_lookback_through_every_route(start_chat):
    driver = start_chat(lookback_hours=0)
    driver.send_input("First")
    assert driver.send_input("Second").message_texts == ["Second"]


def test_timezone_adds_the_date_through_every_route(start_chat):
    instructions = (
        start_chat(timezone="Asia/Jakarta").send_input("Hi").get_segment_text("instructions")
    )
    assert instructions.startswith("Be brief.\n\nToday is ")
    assert instructions.endswith(" in Asia/Jakarta.")


@pytest.mark.parametrize(
    ("zone", "morning", "night", "next_day"),
    [
        ("Asia/Jakarta", "2026-05-04T00:00", "2026-05-04T23:59:59", "2026-05-05T00:00"),
        ("America/New_York", "2026-03-08T00:10", "2026-03-08T23:59", "2026-03-09T00:01"),  # 23 h
        ("America/New_York", "2026-11-01T00:10", "2026-11-01T23:59", "2026-11-02T00:01"),  # 25 h
        (
            "America/Santiago",
            "2026-09-05T00:10",
            "2026-09-05T23:59",
            "2026-09-06T01:00",
        ),  # no 00:00
    ],
)
@pytest.mark.parametrize("carry_over", [0, 1])
def test_a_thread_starts_at_local_midnight(server, zone, morning, night, next_day, carry_over):
    clock = FakeClock(morning, zone)
    driver = ChatDriver("agent", server, timezone=zone, carry_over=carry_over, clock=clock)
    driver.send_input("Morning")
    clock.set_time(night)
    sent = driver.send_input("Night")
    assert sent.message_texts == ["Morning", "OK", "Night"]
    assert night[:10] in sent.get_segment_text("instructions")
    clock.set_time(next_day)
    sent = driver.send_input("Tomorrow")
    assert sent.message_texts == ["Night", "OK"] * carry_over + ["Tomorrow"]
    assert next_day[:10] in sent.get_segment_text("instructions")


def test_date_does_not_change_within_a_turn():
    clock = FakeClock("2026-05-04T23:59", "Asia/Jakarta")
    pipeline = ContextPipeline({"timezone": "Asia/Jakarta", "carry_over": 0}, clock=clock)
    first = pipeline(build_chat_request(*RETURNS, make_user_message("Look"))).request["messages"]
    clock.set_time("2026-05-05T00:01")
    second = pipeline(
        build_chat_request(
            *RETURNS,
            make_user_message("Look"),
            make_tool_call_message("c", "look"),
            make_tool_result_message("c", "seen"),
        )
    )
    assert second.request["messages"][: len(first)] == first
    assert pipeline.local_date == "2026-05-04"


def test_defaults_drop_nothing_by_age(server):
    clock, history = FakeClock("2026-03-01T09:00"), [*SUPPORT_MESSAGES[1:], *build_small_talk(100)]
    driver = ChatDriver("agent", server, history, clock=clock)
    driver.send_input("Hello")
    clock.set_time("2027-03-02T09:00")
    assert driver.send_input("Refunds?").request["messages"][1:] == driver.history[:-1]


def test_earlier_tool_results_are_dropped_with_their_calls(server):
    for route in ("agent", "openai-chat"):
        sent = ChatDriver(route, server, SUPPORT_MESSAGES[1:], keep_tool_results=False).send_input(
            "Thanks"
        )
        assert not {"tool_calls", "tool_results"} & sent.window.segments.keys()
        assert "I found the lamp." in sent


@pytest.mark.parametrize(
    ("key", "tool_round"),
    [
        (
            "messages",
            [
                make_assistant_message([{"type": "tool_use", "id": "c", "name": "f", "input": {}}]),
                make_user_message([{"type": "tool_result", "tool_use_id": "c", "content": "x"}]),
            ],
        ),
        (
            "input",
            [
                {"type": "reasoning", "id": "r", "summary": []},
                {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c", "output": "x"},
            ],
        ),
    ],
)
def test_the_current_turn_keeps_its_results_in_the_other_apis(key, tool_round):
    request = {
        "model": "m",
        key: [
            make_user_message("A"),
            *tool_round,
            make_assistant_message("B"),
            make_user_message("C"),
            *tool_round,
        ],
    }
    sent = ContextPipeline({"keep_tool_results": False})(request).request
    assert sent[key] == [
        make_user_message("A"),
        make_assistant_message("B"),
        make_user_message("C"),
        *tool_round,
    ]
