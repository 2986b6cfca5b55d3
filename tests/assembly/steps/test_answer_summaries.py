from context_lab.assembly import ContextPipeline
from tests.assembly.conversations import (
    build_chat_request,
    create_responder,
)
from tests.chats import (
    make_assistant_message,
    make_user_message,
)

LONG_ANSWER = " ".join(
    [
        "Your refund is $49.50.",
        *(f"Here is remark {change} on our values." for change in "ABCDEFGHIJKLMNOP"),
    ]
)


def test_earlier_answers_are_replaced_with_summaries(start_chat):
    sent = start_chat(
        [make_user_message("My refund?"), make_assistant_message(LONG_ANSWER)],
        summarize_answers=True,
    ).send_input("Shipping cost?")
    assert sent.message_texts[1].startswith("[Summary] Your refund is $49.50.")
    assert len(sent.message_texts[1]) < len(LONG_ANSWER) / 2


def test_answer_before_a_follow_up_is_not_summarized():
    request = build_chat_request(
        make_user_message("Options?"),
        make_assistant_message(LONG_ANSWER),
        make_user_message("The second one"),
    )
    assert ContextPipeline({"summarize_answers": True})(request).request == request


def test_model_writes_answer_summaries(start_chat, server):
    server.respond = create_responder(step=LONG_ANSWER, summary="They get $49.50.")
    driver = start_chat(summarize_answers=True, llm_summarize=True)
    driver.send_input("My refund?")
    assert driver.send_input("Shipping cost?").message_texts[1] == "[Summary] They get $49.50."
