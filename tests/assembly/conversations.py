"""Drives one conversation through an Agent, or through a managed client of each API."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import context_lab as cl
from context_lab import memory
from context_lab.providers import measure
from context_lab.providers.routing import match_api_path
from tests.chats import make_assistant_message, make_system_message, make_user_message

ROUTES = ("agent", "openai-chat", "openai-responses", "anthropic")
RETURNS = [
    make_user_message("What is your return policy?"),
    make_assistant_message("You can return items within 30 days of delivery."),
]
SHIPPING = [
    make_user_message("How long does shipping take?"),
    make_assistant_message("Shipping takes 3 to 5 business days."),
]
TOPICS = [
    "volcanoes",
    "jazz",
    "chess",
    "sourdough",
    "telescopes",
    "origami",
    "glaciers",
    "sailing",
    "pottery",
    "comets",
]


def build_small_talk(turn_count, sentence_count=1):
    return [
        message
        for index in range(turn_count)
        for topic in [f"{TOPICS[index % 10]} and {TOPICS[index // 10 % 10]}"]
        for message in (
            make_user_message(f"Tell me something about {topic}."),
            make_assistant_message(
                " ".join([f"People have long been curious about {topic}."] * sentence_count)
            ),
        )
    ]


class FakeClock:
    def __init__(self, local_time, zone="UTC"):
        self.zone = ZoneInfo(zone)
        self.set_time(local_time)

    def set_time(self, local_time):
        self.now = datetime.fromisoformat(local_time).replace(tzinfo=self.zone).timestamp()

    def __call__(self):
        return self.now


class SentRequest:
    """A step's request as the server received it."""

    def __init__(self, request, api):
        self.request, self.window = request, measure(request, api)
        self.message_texts = [
            message.text for message in self.window.messages if message.role != "system"
        ]

    def __contains__(self, text):
        return any(text in block.text for block in self.window.blocks)

    def get_segment_text(self, name):
        return "\n".join(block.text for block in self.window.blocks if block.segment == name)


class ChatDriver:
    """Sends the inputs of one conversation through `route`, one of ROUTES."""

    def __init__(
        self, route, server, history=(), instructions="Be brief.", user_name="ana", **settings
    ):
        self.route = route
        self.server = server
        self.instructions = instructions
        self.user_name = user_name
        self.history = list(history)
        if route == "agent":
            self.agent = cl.Agent(
                instructions,
                model="gpt-4o",
                client=server.openai(),
                history=self.history,
                name="shop",
                user=user_name,
                context=True,
                **settings,
            )
        else:
            client = server.anthropic() if route == "anthropic" else server.openai()
            self.client = cl.managed(client, **settings)

    def send_input(self, text, wait=True):
        start = len(self.server.requests)
        self.history.append(make_user_message(text))
        self.history.append(make_assistant_message(self._get_answer(text)))
        if wait:
            memory.wait_for_background_writes()
        request_index = next(
            index
            for index in range(start, 10**6)
            if self._ends_with_input(self.server.requests[index], text)
        )
        return SentRequest(
            self.server.requests[request_index],
            match_api_path(self.server.paths[request_index].partition("?")[0]),
        )

    def _ends_with_input(self, request, text):
        return (request.get("messages") or request["input"])[-1]["content"] == text

    def _get_answer(self, text):
        if self.route == "agent":
            return self.agent.run(text).text
        client, history, instructions = self.client, self.history, self.instructions
        with cl.trace(agent="shop", user=self.user_name):
            if self.route == "anthropic":
                response = client.messages.create(
                    model="claude-sonnet-4-5", max_tokens=100, system=instructions, messages=history
                )
                return response.content[0].text
            if self.route == "openai-responses":
                response = client.responses.create(
                    model="gpt-4o", instructions=instructions, input=history
                )
                return response.output_text
            response = client.chat.completions.create(
                model="gpt-4o", messages=[make_system_message(instructions), *history]
            )
            return response.choices[0].message.content


def create_responder(**replies_by_job):
    """Return a `server.respond` that identifies each side call by a phrase of its prompt."""
    phrases = {
        "personal": "keep notes on a user",
        "observer": "Write brief notes",
        "reflector": "Condense these",
        "form": "Fill in the form",
        "summary": "Summarise this",
    }

    def respond(request):
        jobs = (job for job, phrase in phrases.items() if phrase in json.dumps(request))
        reply = replies_by_job.get(next(jobs, "step"), "OK")
        return reply(request) if callable(reply) else reply

    return respond


def build_chat_request(*messages, model="gpt-4o"):
    return {"model": model, "messages": list(messages)}


def get_change_reasons(changes):
    return {(change.action, change.reason) for change in changes}
