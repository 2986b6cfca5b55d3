import pytest

from benchmarks import counts
from benchmarks.corpus import read_rows
from context_lab.core import Call
from context_lab.providers import WindowBuilder, detect_api
from context_lab.providers.routing import decode_response, is_model_request


@pytest.fixture(scope="module")
def rows_and_windows(corpus):
    rows_with_windows = []
    for row in read_rows("billing/calls.jsonl.gz"):
        response = row["response"]
        if isinstance(response, str):
            response, is_complete = decode_response(row["api"], response)
            assert is_complete, row["id"]
        rows_with_windows.append(
            (row, WindowBuilder().build_window(Call(row["api"], row["request"], response)))
        )
    return rows_with_windows


def test_every_real_call_is_parsed_with_its_usage(rows_and_windows):
    for row, window in rows_and_windows:
        assert is_model_request(row["api"], row["request"])
        assert detect_api(row["request"]) == row["api"]
        usage = window.usage
        assert usage.input == row["input_tokens"], row["id"]
        assert (usage.output or 0) == (row["output_tokens"] or 0)
        assert (usage.cached or 0) == (row["cached_tokens"] or 0)
        assert sum(block.tokens for block in window.blocks) == window.tokens
        assert window.status == "ok" or "edited" in row["tags"]


@pytest.mark.parametrize(
    ("api", "min_fraction"), [("openai-chat", 0.98), ("openai-responses", 0.92), ("anthropic", 0.9)]
)
def test_counts_match_reported_usage(rows_and_windows, api, min_fraction):
    scored = [
        window
        for row, window in rows_and_windows
        if window.api == api and row["countable"] and not row["keys_sorted"]
    ]
    is_accurate = [
        counts.is_within_tolerance(window.counted_tokens, window.tokens) for window in scored
    ]
    assert sum(is_accurate) / len(is_accurate) > min_fraction


def test_replaying_real_logs_predicts_their_cache_and_cost(corpus):
    for traces in counts.load_log_traces().values():
        assert max(map(abs, counts.compute_replay_errors(traces))) < 0.05
