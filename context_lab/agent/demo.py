"""A support conversation on the embedded model, and a recording of it."""

import gzip
import json
import os
from pathlib import Path
from typing import Any

from context_lab.agent.agent import Agent
from context_lab.core import Call, Json, Trace
from context_lab.providers import build_trace
from context_lab.storage import get_trace_id
from context_lab.storage.plain_calls import deserialize_plain_call, serialize_plain_call

INSTRUCTIONS = "You are the support agent of a shop. Answer in one short sentence."
QUESTIONS = (
    "Where is my order #12345?",
    "What is the return policy for it?",
    "OK, please refund it.",
    "Which card will the money go to?",
)
# A high threshold lets the window pass through every level before it is compacted.
SETTINGS = {"budget": 750, "compact_threshold": 0.9, "smart_context": False}
SAMPLE = Path(__file__).with_name("sample.json.gz")

_ORDERS = {
    "12345": {
        "item": "wireless headphones",
        "category": "electronics",
        "price": "$79.99",
        "status": "delivered yesterday",
        "paid_with": "Visa ending in 4242",
    },
    "67890": {
        "item": "rain jacket",
        "category": "clothing",
        "price": "$120.00",
        "status": "in transit, due tomorrow",
        "paid_with": "Mastercard ending in 5100",
    },
}
_RETURN_DAYS = {"electronics": 30, "clothing": 60}


def _get_order(order_id: str) -> Json:
    if (order := _ORDERS.get(str(order_id).strip("# "))) is None:
        raise ValueError(f"there is no order {order_id}")
    return order


def lookup_order(order_id: str) -> Json:
    """Find an order and its delivery status."""
    return {"order_id": order_id, **_get_order(order_id)}


def return_policy(order_id: str) -> str:
    """Get the return policy for an order."""
    category = _get_order(order_id)["category"]
    days = _RETURN_DAYS[category]
    return (
        f"Orders of {category} can be returned within {days} days of delivery for a "
        "full refund. Items must come back in their original packaging, with every accessory. "
        "Return shipping is free with our prepaid label. Damaged or faulty items are replaced "
        "at no charge for a year. Gift cards and personalised items cannot be returned."
    )


def refund(order_id: str) -> Json:
    """Refund an order."""
    order = _get_order(order_id)
    return {"refunded": order["price"], "card": order["paid_with"], "arrives_in": "5 days"}


def demo(
    model: str | os.PathLike[str] | None = None, *, echo: bool = False, **options: Any
) -> Trace:
    """Run the conversation with a budget that it exceeds. `options` go to the `Agent`."""
    tools = [lookup_order, return_policy, refund]
    options = SETTINGS | options
    agent = Agent(INSTRUCTIONS, tools, model, **options)
    for question in QUESTIONS:
        result = agent.run(question)
        if echo:
            print(f"> {question}\n{result.text}")
    return result.trace


def load_sample_calls() -> list[Call]:
    """Return the calls of the shipped recording, for `Lab.add`."""
    records = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    return [deserialize_plain_call(record) for record in records]


def sample() -> Trace:
    """Return a recording of a real run of the demo. It needs no model."""
    calls = load_sample_calls()
    return build_trace(calls, id=get_trace_id(calls[0]), name="sample")


def save_sample(trace: Trace, path: Path = SAMPLE) -> None:
    """Write `trace` to `path` as the sample, without machine-specific data."""
    records = [
        serialize_plain_call(window.call, trace="sample", thread="sample", source="sample")
        for window in trace
    ]
    path.write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


if __name__ == "__main__":
    save_sample(demo(echo=True))
