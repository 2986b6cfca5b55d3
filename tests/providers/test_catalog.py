import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest

from context_lab.core import Usage
from context_lab.providers.catalog import (
    compute_cost,
    get_context_window,
    get_pricing,
    get_provider,
)

MILLION_TOKEN_USAGE = Usage(input=1_000_000, output=1_000_000)


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("gpt-4o-2024-08-06", 128_000),
        ("ft:gpt-4o-mini-2024-07-18:acme::abc", 128_000),
        ("openai/gpt-4o", 128_000),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000),
        ("claude-sonnet-4-5[1m]", 1_000_000),
        ("HuggingFaceTB/SmolLM2-1.7B-Instruct", 8192),
        ("our-own-model", None),
        (None, None),
    ],
)
def test_context_window_is_looked_up_by_model(model, window):
    assert get_context_window(model) == window


@pytest.mark.parametrize(
    ("model", "endpoint", "provider"),
    [
        ("gpt-4o", None, "openai"),
        ("gpt-4o", "https://acme.openai.azure.com/openai/v1/chat/completions", "azure"),
        ("claude-haiku-4-5", "https://proxy.example/v1/messages", "anthropic"),
        ("llama3.2", "http://localhost:11434/v1/chat/completions", "local"),
        ("mistral", "http://localhost:11434/v1/chat/completions", "local"),
        ("deepseek-r1:7b", "http://127.0.0.1:8000/v1/chat/completions", "local"),
        ("gpt-oss:20b", "http://127.0.0.1:8000/v1/chat/completions", "local"),
        ("our-own-model", "https://llm.example/v1/chat/completions", None),
    ],
)
def test_provider_is_resolved_from_model_and_endpoint(model, endpoint, provider):
    assert get_provider(model, endpoint) == provider


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gpt-5.6-sol", "gemini-2.5-pro"])
@pytest.mark.parametrize("tokens", [5_000, 200_000, 200_001, 300_000])
def test_cost_matches_genai_prices(model, tokens):
    timestamp = datetime(2026, 9, 1, tzinfo=UTC)
    expected = genai_prices.calc_price(
        genai_prices.Usage(
            input_tokens=tokens, cache_read_tokens=3000, cache_write_tokens=1000, output_tokens=70
        ),
        model,
        genai_request_timestamp=timestamp,
    )
    actual = compute_cost(model, Usage(tokens, 3000, 1000, 70), time=timestamp.timestamp())
    assert actual == pytest.approx(float(expected.total_price))


def test_unknown_cost_is_none_and_the_embedded_model_is_free():
    assert compute_cost("our-own-model", MILLION_TOKEN_USAGE) is None
    assert compute_cost("gpt-4o", Usage()) is None
    assert compute_cost("HuggingFaceTB/SmolLM2-135M-Instruct", MILLION_TOKEN_USAGE) == 0


def test_overrides_keep_the_providers_cache_discount():
    overrides = {"our-own-model": {"input": 1, "output": 2}, "gpt-4o": {"input": 1}}
    assert compute_cost("our-own-model", MILLION_TOKEN_USAGE, overrides=overrides) == 3
    cached = Usage(input=1_000_000, cached=1_000_000)
    assert compute_cost("gpt-4o-2024-08-06", cached, overrides=overrides) == 0.5


def test_one_hour_cache_and_batch_rates_apply():
    usage = Usage(input=100_000, cache_write=100_000, cache_write_1h=100_000)
    assert compute_cost("claude-haiku-4-5", usage) == pytest.approx(0.2)
    batch = get_pricing("claude-haiku-4-5", terms=(("processing", "batch"),))
    assert batch.get_rates(10).input == 0.5


def test_second_process_reads_prices_from_the_disk_cache(tmp_path):
    code = (
        "import os, sys\n"
        "os.environ['CONTEXT_LAB_CACHE'] = 'context-lab'\n"
        "from context_lab.providers.catalog import *\n"
        "pricing = get_pricing('gpt-5.6-sol', time=1.79e9)\n"
        "print(get_context_window('o3'), get_provider('o3'), pricing)\n"
        "print('genai_prices' in sys.modules)"
    )

    def run_script():
        return subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()

    first = run_script()
    (cache_file,) = tmp_path.glob("context-lab/*")
    cache_file.write_bytes(b'["torn\n' + cache_file.read_bytes())
    assert (first[1], run_script()) == ("True", [first[0], "False"])
