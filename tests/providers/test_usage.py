import json

import pytest

from context_lab.core import Call, Labels, Usage
from context_lab.providers import APIS, WindowBuilder
from context_lab.providers.usage import is_overflow_error
from tests.chats import make_assistant_message, make_user_message

REQUEST = {"model": "claude-haiku-4-5", "messages": [make_user_message("Hi")]}


def test_cached_tokens_are_counted_once():
    openai_usage = {"prompt_tokens": 5000, "prompt_tokens_details": {"cached_tokens": 4000}}
    anthropic_usage = {"input_tokens": 1000, "cache_read_input_tokens": 4000}
    for api, usage in (("openai-chat", openai_usage), ("anthropic", anthropic_usage)):
        window = WindowBuilder().build_window(Call(api, REQUEST, {"usage": usage}))
        assert (window.tokens, window.usage.cached) == (5000, 4000)
        assert window.cost == pytest.approx(0.0014)


@pytest.mark.parametrize(
    "usage", [None, [], {"prompt_tokens": 0}, {"prompt_tokens": "?"}, {"prompt_tokens": -1}]
)
def test_missing_or_invalid_usage_is_empty(usage):
    assert APIS["openai-chat"].parse_usage({"usage": usage}) == Usage()


def test_deepseek_cache_hit_field_is_parsed():
    usage = {"prompt_tokens": 900, "prompt_cache_hit_tokens": 640}
    assert APIS["openai-chat"].parse_usage({"usage": usage}).cached == 640


def test_placeholder_output_count_in_a_log_is_estimated():
    response = {
        "choices": [{"message": make_assistant_message("word " * 300)}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 2},
    }
    imported = WindowBuilder().build_window(
        Call("openai-chat", REQUEST, response, labels=Labels(source="log"))
    )
    assert imported.usage.output_estimated
    assert 300 <= imported.usage.output < 310
    assert WindowBuilder().build_window(Call("openai-chat", REQUEST, response)).usage.output == 2


@pytest.mark.parametrize(
    "response",
    [
        {"error": {"code": "context_length_exceeded", "message": "Too long."}},
        {"error": {"message": "prompt is too long: 250000 tokens > 200000 maximum"}},
        {"object": "error", "message": "This model's maximum context length is 4096 tokens."},
        {"error": {"message": "the request exceeds the available context size, try increasing it"}},
        {"error": {"message": "The input token count (9) exceeds the maximum number allowed (8)"}},
        {"error": {"message": "Input tokens exceed the configured limit of 272000 tokens."}},
        {"error": {"message": "litellm.ContextWindowExceededError: BadRequestError"}},
    ],
)
def test_context_length_error_is_an_overflow_with_its_window(response):
    window = WindowBuilder().build_window(Call("openai-chat", REQUEST, response, outcome="error"))
    assert (window.status, window.blocks[-1].text, window.cost) == ("overflow", "Hi", 0)


def test_other_errors_are_not_overflows(corpus):
    assert not is_overflow_error(
        {"error": {"message": "Too many tokens, please wait before retrying."}}
    )
    rows = map(json.loads, (corpus / "billing/errors.jsonl").read_text("utf-8").splitlines())
    overflow_sources = {
        row["id"]: row["source"] for row in rows if is_overflow_error(row["response"])
    }
    assert list(overflow_sources.values()) == ["withheld", "withheld"]


def test_reasoning_reported_only_in_total_tokens_is_output():
    usage = {"prompt_tokens": 900, "completion_tokens": 20, "total_tokens": 1500}
    assert APIS["openai-chat"].parse_usage({"usage": usage}) == Usage(
        900, output=600, reasoning=580
    )
    cached = usage | {"cache_read_input_tokens": 580}
    assert APIS["openai-chat"].parse_usage({"usage": cached}).output == 20


def test_anthropic_compaction_and_advisor_usage_adds_cost_but_no_window_tokens():
    def make_iteration(kind, input_tokens, output_tokens, **model):
        return {"type": kind, "input_tokens": input_tokens, "output_tokens": output_tokens, **model}

    iterations = [
        make_iteration("compaction", 50_000, 1000),
        make_iteration("advisor_message", 2000, 100, model="claude-opus-4-5"),
        make_iteration("message", 1000, 10),
    ]
    usage = {"input_tokens": 1000, "output_tokens": 10, "iterations": iterations}
    request = REQUEST | {"model": "claude-haiku-4-5"}
    window = WindowBuilder().build_window(Call("anthropic", request, {"usage": usage}))
    assert window.tokens == 1000
    assert window.cost == pytest.approx((51_000 * 1 + 1010 * 5 + 2000 * 5 + 100 * 25) / 1e6)


def test_string_token_counts_are_parsed():
    counts = {"input_tokens": "12", "cache_read_input_tokens": "3000", "output_tokens": "many"}
    usage = APIS["anthropic"].parse_usage({"usage": counts})
    assert (usage.input, usage.cached, usage.output) == (3012, 3000, None)
