"""Third-party logs import with the expected usage and step counts."""

import re

import pytest

from context_lab.importers import read_calls
from tests.importers.logs import get_reported_tokens, get_tool_names, read_traces

SESSION = "claude_code/29ccd257-68b1-427f-ae5f-6524b7cb6f20.jsonl"

SUPPORTED_FORMATS = """anthropic atif claude_code codex har inspect langchain langfuse openai_batch
    openai_chat openai_finetune openai_responses otel"""


@pytest.fixture
def formats(corpus):
    return corpus / "transcripts" / "formats"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai_chat/openhands_call_log.json", [[6729]]),
        ("openai_batch", [[48], [55], [75]]),
        ("anthropic/response_tool_use.json", [[677]]),
        ("claude_code/compaction.jsonl", [[20961, 19569]]),
        ("codex/rollout-fork.jsonl", [[30259, 30277], [30295]]),
        ("codex/rollout-recent_version.jsonl", [[22724, None]]),
        ("har/anthropic_stream.har", [[17]]),
        ("har/langchain_agent.har", [[91, 120]]),
        ("har/openai_responses.har", [[14]]),
        ("langchain/summarization_seed_messages.json", [[6720, 13432, 13541]]),
        ("langchain/langchain-tools-output.spans.json", [[444]]),
        ("langfuse/langgraph-python-2025-08-22.trace.json", [[60, 108]]),
        ("langfuse/openai-agents-2025-09-30.trace.json", [[55, 85]]),
        ("langfuse/pydantic-ai-tools-2025-12-04.trace.json", [[265, 417, 502], [131]]),
        ("langfuse/vercel-aisdk-2025-11-17.trace.json", [[62]]),
        ("otel/attributes_genai_tool_calls.json", [[97]]),
        ("otel/flat_genai_pydantic_ai_live_spans.json", [[588, 663]]),
        (
            "otel/flat_genai_openai_agents_genai_live_spans.json",
            [[225, 275, 405], [141, 174], [187, 217, 246]],
        ),
        (
            "otel/otlp_openinference_smol_deep_research_agent.json",
            [[941, 2711, 1453, 2912, 3841, 6094]],
        ),
        ("otel/otlp_lines_genai_copilot.jsonl", []),
        ("atif", [[100, 120], [100, 120], [682, 750, 820, 1700, 850, 850, 850]]),
        ("inspect/2025-05-12T20-28-13-04-00_popularity.json", [[64], [58], [70]]),
        ("inspect/log_message_deduplication.eval", [[None] * 6]),
    ],
)
def test_logged_usage_is_kept(formats, name, expected):
    assert [get_reported_tokens(trace) for trace in read_traces(formats / name)] == expected


@pytest.mark.parametrize(
    ("name", "traces", "calls"), [("tau_airline", 200, 2654), ("coding", 22, 2084)]
)
def test_each_run_is_a_trace(corpus, name, traces, calls):
    imported_calls = list(read_calls(corpus / "transcripts" / f"{name}.jsonl.gz"))
    assert (len({call.labels.thread for call in imported_calls}), len(imported_calls)) == (
        traces,
        calls,
    )


def test_sub_agents_are_found_inline_and_beside_their_session(formats):
    assert [len(t) for t in read_traces(formats / "claude_code/inline_sidechain.jsonl")] == [
        10,
        3,
        7,
    ]
    session, helper = read_traces(formats / SESSION)
    assert (get_reported_tokens(session), len(helper), helper[0].agent) == (
        [20053, 23954],
        10,
        "agent-a2271d1",
    )


def test_unlogged_input_of_a_real_session_is_unseen(formats):
    ((window,),) = read_traces(formats / "claude_code/recent_version.jsonl")
    assert window.tokens == 59420
    assert window.segments["unseen"] > 59300


def test_a_provider_name_among_the_settings_is_no_system_prompt(formats):
    ((window,),) = read_traces(formats / "langfuse/vercel-aisdk-2025-11-17.trace.json")
    assert [message.role for message in window.messages] == ["user"]
    assert get_tool_names(window) == ["getWeather"]


def test_every_sample_is_recognised_and_only_real_faults_are_reported(formats):
    call_count, faulty_files = 0, set()
    for directory in SUPPORTED_FORMATS.split():
        problems = []
        call_count += len(list(read_calls(formats / directory, problems)))
        faulty_files |= {f"{directory}/{re.split('[,:]', problem)[0]}" for problem in problems}
    assert call_count == 187
    assert faulty_files == {
        "anthropic/response_tool_use.json",
        "claude_code/edge_cases.jsonl",
        "inspect/log_tool_call_error.json",
        "otel/otlp_lines_genai_copilot.jsonl",
    }
