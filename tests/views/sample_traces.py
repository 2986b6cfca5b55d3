"""Synthetic traces for view tests."""

import random

import context_lab as cl
from context_lab.providers import build_trace
from tests.chats import (
    make_assistant_message,
    make_chat_call,
    make_system_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)

KEY = "sk-proj-Abc123Def456Ghi789Jkl012Mno345"
UNSAFE_TEXT = (
    "<script>window.hacked=1</script><img src=x onerror='window.hacked=1'>\x1b[2J\x00\ud800"
)
ITEMS = ["desk lamp", "oak shelf", "wool rug", "kettle", "armchair", "mirror", "stool", "vase"]
INSTRUCTIONS = (
    "You are the support agent of a furniture shop. Look an order up before you speak of it. "
    "Refund only what the policy allows, and say the amount and the card that it goes to. "
    "Hand damaged goods to the carrier's desk, and keep each answer under sixty words. "
) * 5


def build_tool_schema(name, description, *parameters):
    properties = {
        parameter: {"type": "string", "description": f"The {parameter}."}
        for parameter in parameters
    }
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": schema},
    }


TOOLS = [
    build_tool_schema(
        "search_orders", "List a customer's orders, newest first, with their state.", "email"
    ),
    build_tool_schema(
        "track_parcel", "Give the carrier's scans for one order, oldest first.", "order"
    ),
    build_tool_schema(
        "return_policy", "Give the return rules for a kind of goods in a country.", "kind"
    ),
    build_tool_schema(
        "refund", "Send money back to the card that paid for an order.", "order", "amount"
    ),
    build_tool_schema(
        "escalate", "Hand the conversation to a person, with a note.", "team", "note"
    ),
]


def build_support_messages(turns=7):
    rng = random.Random(4)
    messages = [make_system_message(INSTRUCTIONS)]
    for turn in range(turns):
        orders = [
            {
                "order": f"A-{rng.randrange(10_000, 99_999)}",
                "item": rng.choice(ITEMS),
                "price": rng.randrange(900, 40_000) / 100,
                "state": rng.choice(["delivered", "in transit", "returned"]),
                "warehouse": rng.choice(["Leeds", "Ghent", "Porto"]),
            }
            for _ in range(rng.randrange(12, 34))
        ]
        order, item = orders[3]["order"], orders[3]["item"]
        scans = [f"Day {day}: scanned at depot {rng.randrange(99)}." for day in range(1, 25)]
        question = f"Where is the {item} that I ordered as ada{turn}@example.com?"
        if turn == 1:
            question += " Never refund to a gift card."
        messages += [
            make_user_message(question),
            make_tool_call_message(f"s{turn}", "search_orders", email=f"ada{turn}@example.com"),
            make_tool_result_message(f"s{turn}", orders),
            make_tool_call_message(f"t{turn}", "track_parcel", order=order),
            make_tool_result_message(f"t{turn}", "\n".join(scans)),
            make_assistant_message(
                f"Your {item}, order {order}, left the last depot today and comes tomorrow."
            ),
        ]
    return messages


def build_support_trace(turns=7, budget=6_000, **settings):
    """Return a support conversation that passes through the overflow levels and is compacted."""
    messages, calls = build_support_messages(turns), []
    settings = {"budget": budget, "keep_recent_turns": 1, **settings}
    compactor = cl.Compactor(**settings)
    for index, reply in enumerate(messages):
        if reply["role"] == "assistant":
            full_request = {"model": "gpt-4o", "messages": messages[:index], "tools": TOOLS}
            compaction = compactor(full_request)
            labels = {
                "changes": compaction.changes,
                "before": full_request if compaction.request != full_request else None,
            }
            sent = compaction.request["messages"]
            calls.append(make_chat_call(sent, reply, {"tools": TOOLS}, settings=settings, **labels))
    return build_trace(calls, id="support", name="returns desk")


def build_team_trace():
    """Return a trace of three alternating agents, with a summarizer side call."""
    messages, calls = build_support_messages(4), []
    for step, agent in enumerate(["planner", "researcher", "researcher", "writer"] * 3):
        index = 2 + 2 * step
        calls.append(
            make_chat_call(
                messages[:index], messages[index], agent=agent, settings={"budget": 6_000}
            )
        )
    calls.insert(
        6,
        make_chat_call(
            [make_user_message("Summarise this.")],
            make_assistant_message("Parcels."),
            side="summary",
        ),
    )
    return build_trace(calls, id="team", name="research team")


def build_private_messages(unsafe_text=UNSAFE_TEXT):
    """Return messages with personal data, a key and unsafe text, in every block kind."""
    return [
        make_system_message("You help Zanzibar Holdings."),
        make_user_message(f"I am Quentin Quibble. Never ring me. My key is {KEY}"),
        make_tool_call_message("c1", "lookup", who="Quentin Quibble"),
        make_tool_result_message("c1", f"Account QQ-99173 {unsafe_text} =cmd()"),
        make_tool_call_message("c2", "close", account="QQ-99173"),
        make_tool_result_message("c2", "Closed for Quentin."),
        make_assistant_message("Goodbye, Quentin."),
    ]


def build_coding_messages(count):
    """Return a coding conversation of about `count` messages."""
    rng = random.Random(count)
    messages = [
        make_system_message("You fix bugs."),
        make_user_message("Make the parser's tests pass."),
    ]
    for turn in range((count - 3) // 2):
        lines = (f"line {rng.randrange(10**6)} of it" for _ in range(int(rng.expovariate(0.04))))
        name = rng.choice(["read", "read", "bash", "edit"])
        messages += [
            make_tool_call_message(f"c{turn}", name, path=f"src/file_{turn}.py"),
            make_tool_result_message(f"c{turn}", "\n".join(lines)),
        ]
    return [*messages, make_assistant_message("They pass.")]
