"""Tools, scripted replies and request accessors shared by the agent's tests."""

import asyncio
import json

from tests.server import Reply


def lookup(order_id: str) -> dict:
    """Find an order."""
    return {"order": order_id, "item": "lamp", "status": "delivered"}


def reply_with_call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def get_sent_text(server, index=-1):
    """Return all the message text of the request at `index`."""
    return "\n".join(str(message["content"]) for message in server.requests[index]["messages"])


def get_sent_results(server, index=-1):
    return [
        message["content"]
        for message in server.requests[index]["messages"]
        if message["role"] == "tool"
    ]


def get_sent_tool_names(server, index=-1):
    return [tool["function"]["name"] for tool in server.requests[index].get("tools", ())]


def get_change_reasons(window):
    return [(change.action, change.reason) for change in window.changes]


def run_streamed(runner, text):
    stream = runner.stream(text)
    list(stream)
    return stream.result


def run_streamed_async(runner, text):
    async def read_stream():
        stream = runner.astream(text)
        async for _ in stream:
            pass
        return stream.result

    return asyncio.run(read_stream())


RUN_MODES = {
    "run": lambda runner, text: runner.run(text),
    "arun": lambda runner, text: asyncio.run(runner.arun(text)),
    "stream": run_streamed,
    "astream": run_streamed_async,
    "debug": lambda runner, text: runner.debug(text).resume(),
}


def normalize_requests(requests):
    """Serialize `requests` without their stream fields, and with call ids renumbered."""
    text = json.dumps(
        [
            {key: value for key, value in request.items() if "stream" not in key}
            for request in requests
        ]
    )
    ids = (
        message["tool_call_id"]
        for request in requests
        for message in request["messages"]
        if message["role"] == "tool"
    )
    for number, call_id in enumerate(dict.fromkeys(ids)):
        text = text.replace(f'"{call_id}"', f'"#{number}"')
    return text


def generate_text(topic, sentence_count):
    return " ".join(
        f"Note {index} on {topic} says that part {index * 7} is in order."
        for index in range(sentence_count)
    )
