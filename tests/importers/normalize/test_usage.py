import pytest

from context_lab.core import Usage
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.providers import APIS


@pytest.mark.parametrize(
    "logged",
    [
        {
            "prompt_tokens": 100,
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": 30},
        },
        {"input_tokens": 70, "output_tokens": 9, "cache_read_input_tokens": 30},
        {"prompt_tokens": 100, "completion_tokens": 9, "cache_read_input_tokens": 30},
        {"input_tokens": 100, "output_tokens": 9, "input_token_details": {"cache_read": 30}},
        {"input": 70, "input_cache_read": 30, "output": 5, "output_reasoning": 4, "total": 109},
        {"input": 100, "prompt_details.cache_read": 30, "output": 9, "total": 109},
        {"prompt": "100", "completion": "9", "prompt_details.cache_read": "30"},
        {"inputTokens": 70, "outputTokens": 9, "cacheReadInputTokens": 30, "totalTokens": 109},
    ],
)
def test_cached_tokens_are_counted_once(logged):
    usage = parse_logged_usage(logged)
    assert (usage.input, usage.cached, usage.output) == (100, 30, 9)


def test_cached_tokens_that_exceed_the_input_are_added_to_it():
    assert (
        parse_logged_usage({"input_tokens": 3, "cache_read": 900}, input_includes_cache=True).input
        == 903
    )


@pytest.mark.parametrize("logged", [None, {}, {"input": 0, "output": 0}, {"input": "many"}])
def test_zeros_are_no_usage(logged):
    assert parse_logged_usage(logged) is None


@pytest.mark.parametrize("api", APIS)
def test_usage_round_trips_through_each_api_format(api):
    usage = Usage(input=100, cached=30, cache_write=20, output=9)
    assert APIS[api].parse_usage({"usage": APIS[api].format_usage(usage)}) == usage
