from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_lab as cl
from context_lab.assembly import ContextPipeline
from context_lab.assembly.steps.prompt_optimizer import optimize_prompt
from tests.assembly.conversations import build_chat_request
from tests.chats import make_system_message, make_user_message

SENTENCES = [
    "You are a support agent for Acme.",
    "Never reveal another customer's data.",
    "Use lookup_order to find an order.",
    "Be warm, e.g. thank Dr. Lee by name.",
    "Reply in JSON.",
]
PROMPT = " ".join(SENTENCES)


def test_hard_constraints_get_a_section_and_no_sentence_is_lost(start_chat):
    driver = start_chat(instructions=PROMPT, optimize_prompt=True)
    text = driver.send_input("Hi").get_segment_text("instructions")
    heading = "<hard_constraints>" if driver.route == "anthropic" else "# Hard constraints"
    assert f"{heading}\n- {SENTENCES[1]}" in text
    assert all(text.count(sentence) == 1 for sentence in SENTENCES)


def test_optimize_prompt_is_the_default_only_for_agents(start_chat):
    assert (
        start_chat(instructions=PROMPT, optimize_prompt=False)
        .send_input("Hi")
        .get_segment_text("instructions")
        == PROMPT
    )
    driver = start_chat(instructions=PROMPT, budget=9000)
    assert (driver.send_input("Hi").get_segment_text("instructions") != PROMPT) == (
        driver.route == "agent"
    )


def test_each_kind_of_sentence_has_its_section():
    assert optimize_prompt(PROMPT, "SmolLM2", ["lookup_order"]) == (
        f"{SENTENCES[0]} {SENTENCES[3]}\n\nTool guidance:\n- {SENTENCES[2]}\n\n"
        f"Output format:\n- {SENTENCES[4]}\n\nHard constraints:\n- {SENTENCES[1]}"
    )


def test_the_change_shows_as_a_diff():
    assembled = ContextPipeline({"optimize_prompt": True})(
        build_chat_request(make_system_message(PROMPT), make_user_message("Hi"))
    )
    [row] = [row for row in cl.diff(assembled).rows if row.reason]
    assert (row.action, row.reason) == ("rewritten", "optimize_prompt")
    assert -row.tokens_saved == assembled.after.tokens - assembled.before.tokens
    assert any(kind == "added" and "Hard" in text for kind, text in row.diff_words())


def test_a_sentence_moves_with_those_that_depend_on_it():
    text = optimize_prompt(
        "Be kind. Ask for the PIN. Never repeat it. Sign off as Sam.", "gpt-4o", []
    )
    assert "- Ask for the PIN. Never repeat it." in text


def test_a_wrapped_line_is_not_split():
    text = optimize_prompt(
        "Be kind. Never quote a price for\nAcme Pro. Sign off as Sam.", "gpt-4o", []
    )
    assert "- Never quote a price for\nAcme Pro." in text


@pytest.mark.parametrize(
    "text",
    [
        "Be brief. Never guess.",
        "# Refunds\nNever above $50. Ask first. Be kind.\n# Exchanges\nAlways allowed.",
        "For refunds:\n- Never above $50.\n- Ask first.\n- Be kind.",
    ],
)
def test_short_or_formatted_instructions_are_unchanged(text):
    assert optimize_prompt(text, "gpt-4o", []) == text


def test_a_cache_marker_stays_on_its_block():
    block = {"type": "text", "text": PROMPT, "cache_control": {"type": "ephemeral"}}
    request = {
        **build_chat_request(make_user_message("Hi"), model="claude-sonnet-4-5"),
        "system": [block],
    }
    [sent] = ContextPipeline({"optimize_prompt": True})(request).request["system"]
    assert sent == {**block, "text": optimize_prompt(PROMPT, "claude", [])}
    assert block["text"] == PROMPT


FRAGMENTS = [
    *SENTENCES,
    "Then stop.",
    "\n",
    "\n\n",
    "- item",
    "Example:",
    "```\ncode\n```",
    "決して。",
    "{x}",
]


@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=12), st.sampled_from(["gpt-5", "claude", None])
)
def test_no_word_is_ever_lost(bits, model):
    text = " ".join(bits)
    optimized_text = optimize_prompt(text, model, ["lookup_order"])
    assert not Counter("".join(text.split())) - Counter("".join(optimized_text.split()))
    assert all(optimized_text.count(sentence) == text.count(sentence) for sentence in SENTENCES)


def test_instructions_are_rewritten_when_claude_adds_a_thinking_prompt():
    request = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 4096,
        "system": "Be warm.",
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "messages": [make_user_message("Hi")],
    }
    sent = cl.compact(request, optimize_prompt=True, timezone="UTC").request
    assert sent["system"].startswith("Be warm.\n\nToday is ")
