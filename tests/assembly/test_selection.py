import pytest

from context_lab import Agent, Compactor
from context_lab.assembly import ContextPipeline
from context_lab.assembly.selection.follow_up import is_follow_up
from tests.assembly.conversations import (
    RETURNS,
    SHIPPING,
    ChatDriver,
    build_chat_request,
    build_small_talk,
    get_change_reasons,
)
from tests.chats import (
    make_assistant_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)


def select_messages(*messages, **settings):
    return ContextPipeline({"smart_context": True, **settings})(
        build_chat_request(*messages)
    ).request["messages"]


@pytest.mark.embedder
def test_a_question_on_refunds_gets_returns_and_not_shipping(start_chat):
    sent = start_chat([*RETURNS, *SHIPPING], smart_context=True).send_input(
        "How do I get a refund?"
    )
    assert sent.message_texts == [
        RETURNS[0]["content"],
        RETURNS[1]["content"],
        "How do I get a refund?",
    ]


@pytest.mark.embedder
@pytest.mark.parametrize(
    "input_text",
    [
        "What about refunds?",
        "Can I get my money back?",
        "How long does it take to get a refund?",
        "When will I get my refund?",
        "I want a refund.",
    ],
)
def test_paraphrased_question_selects_the_same_turn(input_text):
    assert select_messages(*RETURNS, *SHIPPING, make_user_message(input_text)) == [
        *RETURNS,
        make_user_message(input_text),
    ]


def test_follow_up_retains_the_last_turn(start_chat):
    offer = [
        make_user_message("Suggest a gift."),
        make_assistant_message("A scarf, a teapot or a novel."),
    ]
    sent = start_chat([*SHIPPING, *offer], smart_context=True).send_input("yes, the second one")
    assert sent.message_texts == [offer[0]["content"], offer[1]["content"], "yes, the second one"]


@pytest.mark.parametrize(
    ("text", "answer", "expected"),
    [
        ("How much does it cost?", "We have a lamp.", True),
        ("Why?", "It cannot be done.", True),
        ("Oslo, next Friday", "Where to, and when?", True),
        ("I want a refund.", "Done. Anything else?", False),
        ("Is it possible to pay by card?", "We have a lamp.", False),
    ],
)
def test_follow_up_detection(text, answer, expected):
    assert is_follow_up(text, answer) is expected


def test_user_constraints_are_retained_whatever_the_topic(start_chat):
    history = [
        make_user_message("I am allergic to nuts."),
        make_assistant_message("Noted."),
        *SHIPPING,
        *RETURNS,
    ]
    sent = start_chat(history, smart_context=True).send_input("How do I get a refund?")
    assert "allergic to nuts" in sent
    assert "Shipping" not in sent


def test_long_message_is_reduced_to_its_constraint_under_a_small_budget():
    long_message = make_user_message("The garden was lovely in the rain. " * 60 + "Never phone me.")
    sent = select_messages(
        long_message,
        make_assistant_message("Noted."),
        *RETURNS,
        make_user_message("Refund policy?"),
        budget=400,
    )
    assert sent == [
        make_user_message("[…] Never phone me."),
        *RETURNS,
        make_user_message("Refund policy?"),
    ]


@pytest.mark.embedder
def test_a_brief_reply_is_found_through_its_question():
    exchange = [
        make_user_message("Ask me something."),
        make_assistant_message("When did you adopt your cat?"),
        make_user_message("Last May."),
    ]
    history = [
        *build_small_talk(20),
        *exchange,
        make_assistant_message("Lovely."),
        *build_small_talk(20),
    ]
    assert make_user_message("Last May.") in select_messages(
        *history, make_user_message("How long have I had my cat?"), budget=400
    )


def test_selection_is_stable_within_a_turn():
    pipeline, history = (
        ContextPipeline({"smart_context": True}),
        [*RETURNS, *SHIPPING, make_user_message("Refunds?")],
    )
    first = pipeline(build_chat_request(*history)).request["messages"]
    second = pipeline(
        build_chat_request(
            *history,
            make_tool_call_message("c", "f"),
            make_tool_result_message("c", "Shipping is free."),
        )
    )
    assert second.request["messages"][: len(first)] == first
    assert not second.changes


@pytest.mark.embedder
def test_auto_selects_only_past_the_trigger():
    request = build_chat_request(
        *RETURNS, *build_small_talk(60), make_user_message("How do I get a refund?")
    )
    assert ContextPipeline({"budget": 4000}, agent_defaults=True)(request).request == request
    assembled = ContextPipeline({"budget": 1000}, agent_defaults=True)(request)
    assert get_change_reasons(assembled.changes) == {("dropped", "smart_context")}
    assert assembled.request["messages"][:2] == RETURNS
    assert assembled.request["messages"][-3:] == request["messages"][-3:]
    assert assembled.after.tokens <= 480


@pytest.mark.embedder
def test_an_agent_with_no_tools_and_no_settings_selects_rather_than_overflow():
    agent = Agent(model="gpt-4", history=[*RETURNS, *build_small_talk(30, 25)])
    window = agent.assemble("How do I get a refund?")
    assert window.level == "normal"
    assert window.request["messages"][:2] == RETURNS
    assert get_change_reasons(window.changes) == {("dropped", "smart_context")}


def test_auto_defers_to_an_explicit_strategy():
    request, config = (
        build_chat_request(*build_small_talk(60), make_user_message("Refunds?")),
        {"budget": 900, "strategy": "truncate"},
    )
    assembled = ContextPipeline(config, agent_defaults=True)(request)
    assert assembled.request == Compactor(config)(request).request


@pytest.mark.embedder
def test_auto_only_adds_to_the_compacted_window_in_a_task():
    history = [
        make_user_message("Hi"),
        make_tool_call_message("c", "f"),
        make_tool_result_message("c", "A-123"),
        make_assistant_message("Hello"),
        *RETURNS,
    ]
    request = build_chat_request(
        *history, *build_small_talk(100, 3), make_user_message("How do I get a refund?")
    )
    compacted = Compactor(budget=1000)(request).request["messages"]
    assembled = ContextPipeline({"budget": 1000}, agent_defaults=True)(request)
    *before, recalled, user_input = assembled.request["messages"]
    assert [*before, user_input] == compacted
    assert RETURNS[1]["content"] in recalled["content"]
    assert assembled.after.tokens <= 800


def test_tool_output_in_user_messages_is_detected_as_a_task():
    steps = [
        message
        for index in range(60)
        for message in (
            make_user_message(f"Listing: src/part_{index}.py"),
            make_assistant_message(f"open src/part_{index // 2}.py"),
        )
    ]
    assembled = ContextPipeline({"budget": 900}, agent_defaults=True)(
        build_chat_request(*steps, make_user_message("Listing: done"))
    )
    assert assembled.compacted
    assert ("dropped", "smart_context") not in get_change_reasons(assembled.changes)


def test_selection_falls_back_to_keywords_without_an_embedder(server, no_embedder, caplog):
    driver = ChatDriver("agent", server, [*RETURNS, *build_small_talk(60)], budget=1000)
    sent = driver.send_input("What was the return policy again?")
    assert "within 30 days" in sent
    assert sent.window.tokens < 800
    assert caplog.text.count("keyword alone") == 1


def test_unspaced_scripts_are_matched_by_keyword(no_embedder):
    returns = [make_user_message("退货政策是什么"), make_assistant_message("三十天内可以退货")]
    shipping = [make_user_message("快递要多久"), make_assistant_message("三到五天")]
    assert select_messages(*returns, *shipping, make_user_message("我想退货")) == [
        *returns,
        make_user_message("我想退货"),
    ]
