"""Seeded conversations in each API's format, and a check of the providers' rules."""

import json
import random

APIS = ("openai-chat", "openai-responses", "anthropic")
TASK = "Find out why order 48213 failed."
WORDS = "order refund parcel depot invoice delay courier address stock batch claim ledger".split()  # noqa: SIM905


def generate_text(rng, sentence_count):
    return " ".join(
        " ".join(rng.choices(WORDS, k=rng.randint(5, 12))).capitalize() + "."
        for _ in range(sentence_count)
    )


def _generate_row(rng):
    return {"id": f"R{rng.randrange(10**6)}", "amount": rng.randrange(999), "of": "x"}


def generate_output(rng, size):
    kind = rng.randrange(4)
    if kind == 0:
        return json.dumps([_generate_row(rng) for _ in range(size)])
    if kind == 1:
        return "\n".join(f"def step_{rng.getrandbits(16):x}(x):\n    pass" for _ in range(size))
    return (
        generate_text(rng, size)
        if kind == 2
        else "注文は遅れています🚚。" * size + str(rng.random())
    )


def generate_events(seed, turns=12, *, dangling=False, size=12):
    """Return ("user", text) and ("assistant", text, reasoning, calls) events.

    Each call is (id, tool, arguments, result).
    """
    rng, events, call_count = random.Random(seed), [("user", TASK)], 0
    for turn in range(turns):
        for _ in range(rng.choice((0, 1, 1, 2, 4))):
            calls = []
            for _ in range(rng.choice((1, 1, 2, 3))):
                call_count += 1
                result = generate_output(rng, int(size * rng.lognormvariate(0, 1)) + 1)
                is_unanswered = dangling and turn < turns - 1 and rng.random() < 0.15
                tool = rng.choice(("search", "read"))
                calls.append(
                    (
                        f"c{call_count}",
                        tool,
                        {"query": generate_text(rng, 1)},
                        None if is_unanswered else result,
                    )
                )
            reasoning = generate_text(rng, 2) if rng.random() < 0.4 else None
            events.append(
                ("assistant", rng.choice((None, generate_text(rng, 1))), reasoning, calls)
            )
        events += [("assistant", generate_text(rng, 3), None, []), ("user", generate_text(rng, 2))]
    return events


def generate_tool_rounds(count, size=20, seed=0):
    """Return the events of one user message followed by `count` tool calls."""
    rng = random.Random(seed)
    return [("user", TASK)] + [
        (
            "assistant",
            None,
            None,
            [
                (
                    f"c{index}",
                    "read",
                    {"page": index},
                    f"page_{index}_id\n{generate_text(rng, size)}",
                )
            ],
        )
        for index in range(count)
    ]


def generate_dialogue(turns, seed=0):
    rng, events = random.Random(seed), [("user", TASK)]
    for index in range(turns):
        events += [("assistant", f"Answer {index}. {generate_text(rng, 4)}", None, [])]
        events += [("user", f"Question {index}. {generate_text(rng, 2)}")]
    return events


def build_request(events, api="openai-chat", system="You are a support agent."):
    build_messages = {
        "openai-chat": _build_chat_messages,
        "openai-responses": _build_responses_items,
        "anthropic": _build_anthropic_messages,
    }[api]
    messages = []
    for role, *rest in events:
        messages += (
            [{"role": "user", "content": rest[0]}] if role == "user" else build_messages(*rest)
        )
    if api == "anthropic":
        return {
            "model": "claude-sonnet-4-5",
            "max_tokens": 500,
            "system": system,
            "messages": messages,
        }
    if api == "openai-responses":
        return {"model": "gpt-4o", "instructions": system, "input": messages}
    return {"model": "gpt-4o", "messages": [{"role": "system", "content": system}, *messages]}


def _build_chat_messages(text, reasoning, calls):
    message = {"role": "assistant", "content": text, "x_unknown": 1}
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = [
            {
                "id": call_id,
                "type": "function",
                "function": {"name": tool, "arguments": json.dumps(arguments)},
            }
            for call_id, tool, arguments, _ in calls
        ]
    return [message] + [
        {"role": "tool", "tool_call_id": call_id, "content": result}
        for call_id, *_, result in calls
        if result is not None
    ]


def _build_responses_items(text, reasoning, calls):
    items = []
    if reasoning:
        summary = [{"type": "summary_text", "text": reasoning}]
        items.append({"type": "reasoning", "id": f"rs_{calls[0][0]}", "summary": summary})
    items += [{"role": "assistant", "content": text}] if text else []
    items += [
        {
            "type": "function_call",
            "call_id": call_id,
            "name": tool,
            "arguments": json.dumps(arguments),
        }
        for call_id, tool, arguments, _ in calls
    ]
    return items + [
        {"type": "function_call_output", "call_id": call_id, "output": result}
        for call_id, *_, result in calls
        if result is not None
    ]


def _build_anthropic_messages(text, reasoning, calls):
    parts = [{"type": "thinking", "thinking": reasoning, "signature": "c2ln"}] if reasoning else []
    parts += [{"type": "text", "text": text}] if text else []
    parts += [
        {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
        for call_id, tool, arguments, _ in calls
    ]
    results = [
        {"type": "tool_result", "tool_use_id": call_id, "content": result}
        for call_id, *_, result in calls
        if result is not None
    ]
    reply = {"role": "assistant", "content": parts}
    return [reply, {"role": "user", "content": results}] if results else [reply]


def get_messages(request):
    return request.get("messages") or request["input"]


def dump_messages(request):
    return json.dumps(get_messages(request), ensure_ascii=False)


def _get_call_ids(items, item_type):
    return sorted(item["call_id"] for item in items if item.get("type") == item_type)


def assert_provider_accepts(request):
    """Assert the providers' rules on the raw JSON, independently of the package's checker."""
    messages = get_messages(request)
    if "input" in request:
        call_ids = _get_call_ids(messages, "function_call")
        assert call_ids == _get_call_ids(messages, "function_call_output")
        for item, following in zip(messages, [*messages[1:], {}], strict=True):
            if item.get("type") == "reasoning":
                assert following.get("role") == "assistant" or following["type"] == "function_call"
        return
    pending_ids = set()
    for message in messages:
        parts = message["content"] if isinstance(message["content"], list) else []
        if message["role"] == "tool":
            pending_ids.remove(message["tool_call_id"])
            continue
        assert {
            part["tool_use_id"] for part in parts if part["type"] == "tool_result"
        } == pending_ids
        assert message["content"] or message.get("tool_calls")
        pending_ids = {part["id"] for part in parts if part["type"] == "tool_use"}
        pending_ids |= {call["id"] for call in message.get("tool_calls", ())}
    assert not pending_ids
    assert "system" not in request or messages[0]["role"] == "user"
