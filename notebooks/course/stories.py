"""The runs behind the recordings. Each calls the embedded model while a lab records."""

import context_lab as cl
from context_lab.agent import demo

from . import travel

BRIEFLY = "Answer in one short sentence."
TRIP = [
    "Find trains to Porto. I must arrive before noon.",
    "Find hotels in Porto.",
    "What is there to see in Porto?",
    "Book the train that leaves at 07:10.",
    "Book the Casa Azul hotel.",
    "What was the price of the train that I booked?",
]


def _run_conversation(name, agent, questions):
    with cl.trace(name):
        return [agent.run(question) for question in questions][-1].trace


def record_trip():
    """A travel agent whose conversation is sent whole at every step."""
    agent = cl.Agent(f"You are a travel agent. {BRIEFLY}", travel.TOOLS, context=False)
    _run_conversation("trip", agent, TRIP)


def record_clock():
    """One conversation twice: with the time first in its instructions, and in each question."""
    endpoint = cl.local.connect()
    questions = ["Where is the best view?", "When is the market shut?", "Where does the tram go?"]
    for position in ("first", "last"):
        messages = []
        for minute, question in enumerate(questions):
            now, guide = f"It is 09:4{minute}.", f"You are a guide. {BRIEFLY}\n{travel.GUIDE}"
            system = {
                "role": "system",
                "content": f"{now} {guide}" if position == "first" else guide,
            }
            text = question if position == "first" else f"{question} {now}"
            messages.append({"role": "user", "content": text})
            with cl.trace(f"time {position}"):
                reply = endpoint.client().chat.completions.create(
                    model=endpoint.model, messages=[system, *messages]
                )
            messages.append({"role": "assistant", "content": reply.choices[0].message.content})


CHAT = [
    "My dog is called Biscuit. Name a good toy for him.",
    "How long should I boil an egg?",
    "My sister lives in Lisbon. Which country is that in?",
    "What is the largest planet?",
    "I play the cello. How many strings does it have?",
    "Who wrote Hamlet?",
    "What is the capital of Japan?",
    "My bike is green. How often should I oil its chain?",
]
QUIZ = {
    "pet": "What is my pet's name?",
    "sister": "Where does my sister live?",
    "bike": "What colour is my bike?",
}
SETTINGS_BY_VARIANT = {
    "everything": {"smart_context": False},
    "recent": {"smart_context": False, "history_limit": 4},
    "selected": {"smart_context": True},
}


def record_chat():
    """Small talk, then each quiz question under each variant of the settings."""
    agent = cl.Agent(BRIEFLY, context=False)
    _run_conversation("chat", agent, CHAT)
    for variant, settings in SETTINGS_BY_VARIANT.items():
        for topic, question in QUIZ.items():
            quiz_agent = cl.Agent(BRIEFLY, history=agent.history, **settings)
            _run_conversation(f"{topic}, {variant}", quiz_agent, [question])


def record_memory():
    """A question in a new conversation, with and without a memory of the last one."""
    for name, remembers in (("no memory", False), ("memory", True)):
        agent = cl.Agent(BRIEFLY, personalization=remembers)
        _run_conversation(f"Monday, {name}", agent, ["I live in Oslo. Which country is that in?"])
        agent.wait()
        agent.reset()
        _run_conversation(f"Tuesday, {name}", agent, ["Which city do I live in?"])
        agent.wait()


REPORT = (
    "Incident report. On Tuesday at 14:10 the shop's checkout began to fail for about one customer "
    "in three. The cause was an expired certificate on one of the three payment servers. Nobody "
    "was alerted, because the monitor only tested the first server. A customer reported the fault "
    "at 14:55, and it was fixed at 15:20 by renewing the certificate. In all, 212 orders were "
    "lost. No card was charged twice and no data was exposed. The certificate had been renewed by "
    "hand each year, by an engineer who has since left."
)
JOBS = {
    "analyst": "What was the cause?",
    "accountant": "How many orders were lost?",
    "planner": "What should be changed?",
}


def record_team():
    """Three questions about one report: to a team of three, and to one agent in turn."""
    members = [
        cl.Agent(f"You are the {name}. Answer only this, in one short sentence: {job}", name=name)
        for name, job in JOBS.items()
    ]
    _run_conversation("team", cl.Sequential(*members), [REPORT])
    first, *others = JOBS.values()
    _run_conversation("solo", cl.Agent(BRIEFLY), [f"{REPORT}\n\n{first}", *others])


SUPPORT = [
    "My door code is 4821. Where is my order #12345?",
    "What is the return policy for it?",
    "OK, please refund it.",
    "What did I say my door code is?",
]


def record_forgot():
    """A support agent loses a door code, and a fork restores it."""
    tools = [demo.lookup_order, demo.return_policy, demo.refund]
    agent = cl.Agent(demo.INSTRUCTIONS, tools, budget=700, history_limit=6, smart_context=False)
    trace = _run_conversation("forgot", agent, SUPPORT)
    fork = cl.fork(trace[-1], restore="4821", name="restored")
    return {"fork": fork, "why": cl.why(fork.trace[-1])}


def record_probe():
    """Codes planted at five depths of plain prose."""
    return {"probe": cl.probe(lengths=[2800], trials=4)}
