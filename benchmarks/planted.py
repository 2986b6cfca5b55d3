"""Seeded agent traces, healthy or with one injected fault, for evaluating `doctor`."""

import json
import random
from typing import Any

from context_lab.core import Call, Trace
from context_lab.providers import WindowBuilder, build_trace

Json = dict[str, Any]
CAUSES = ("trim", "summary", "cache_expiry", "oversized_result", "provider_cut")
WORDS = (
    "stock",
    "item",
    "depot",
    "route",
    "late",
    "carrier",
    "parcel",
    "invoice",
    "credit",
    "batch",
)


def build_conversation(seed: int) -> tuple[list[Json], list[Json]]:
    """Return the messages and tools of a run of 10 to 20 rounds. Some tools are never called."""
    rng = random.Random(seed)

    def generate_text(word_count: int) -> str:
        return " ".join(rng.choices(WORDS, k=word_count)).capitalize() + "."

    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    tools = [
        {
            "type": "function",
            "function": {
                "name": f"tool_{number}",
                "description": generate_text(30),
                "parameters": schema,
            },
        }
        for number in range(rng.randint(4, 10))
    ]
    key = f"K-{rng.randrange(10**5)}"
    messages: list[Json] = [
        {"role": "system", "content": generate_text(1200)},
        {"role": "user", "content": f"Trace shipment {key}. Never contact the carrier directly."},
    ]
    for number in range(rng.randint(10, 20)):
        function = {"name": f"tool_{rng.randrange(3)}", "arguments": json.dumps({"id": key})}
        rows = [
            {"id": f"K-{rng.randrange(10**5)}", "note": generate_text(12)}
            for _ in range(rng.randint(3, 15))
        ]
        key = rng.choice(rows)["id"]
        messages += [
            {
                "role": "assistant",
                "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(rows)},
        ]
    return [*messages, {"role": "assistant", "content": f"It is with {key}."}], tools


def build_billed_trace(
    messages: list[Json], tools: list[Json], cause: str | None, seed: int = 0
) -> Trace:
    """Return the conversation as a trace with usage, with `cause` starting after its middle."""
    rng = random.Random(seed)
    steps = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    onset = steps[int(len(steps) * rng.uniform(0.5, 0.8))]
    if cause == "oversized_result":
        message_index = max(
            index for index, message in enumerate(messages[:onset]) if message["role"] == "tool"
        )
        dump = "\n".join(
            f"{number} {' '.join(rng.choices(WORDS, k=8))}"
            for number in range(rng.randint(700, 2500))
        )
        messages = [
            *messages[:message_index],
            {**messages[message_index], "content": dump},
            *messages[message_index + 1 :],
        ]
    start = max(index for index in steps if index < onset)
    builder, calls, clock, previous, ceiling = WindowBuilder(), [], 1.76e9, [], 0
    cached = 0
    for message_index in steps:
        sent = messages[:message_index]
        if message_index >= onset and cause in ("trim", "summary"):
            summary = [{"role": "user", "content": "Summary of the conversation: they need help."}]
            sent = [sent[0], *(summary if cause == "summary" else ()), *sent[start:]]
        request = {"model": "gpt-4o", "messages": sent, "tools": tools}
        tokens = builder.measure(request).tokens
        if sent[: len(previous)] != previous:
            cached = builder.measure({**request, "messages": sent[:1]}).tokens
        is_idle = cause == "cache_expiry" and message_index >= onset
        clock += 7200 if is_idle else rng.uniform(2, 40)
        if cause == "provider_cut" and message_index >= onset:
            ceiling = ceiling or tokens // 2
            tokens, cached = ceiling, 0
        cached_tokens = 0 if is_idle or cached < 1024 else cached // 128 * 128
        usage = {
            "prompt_tokens": tokens,
            "completion_tokens": 20,
            "prompt_tokens_details": {"cached_tokens": cached_tokens},
        }
        response = {"choices": [{"message": messages[message_index]}], "usage": usage}
        calls.append(Call("openai-chat", request, response, time=clock))
        previous, cached = sent, tokens
    return build_trace(calls, id=f"{cause}-{seed}")
