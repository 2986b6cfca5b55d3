"""A sample of each result type. Experiment results are constructed without running a model."""

from functools import cache

import context_lab as cl
from context_lab.agent import edits
from context_lab.experiments.attention_curve import ProbeCell
from context_lab.experiments.fork import Fork
from context_lab.experiments.probe import Probe
from context_lab.experiments.recorded_tools import ToolUse
from context_lab.experiments.spend_limit import Spending
from context_lab.experiments.why import Influence, Why
from context_lab.providers import build_trace
from tests.chats import make_assistant_message, make_chat_call, make_chat_trace
from tests.views import sample_traces

SPENDING = Spending(12, 24_000, 0.06)
GRID = {"strategy": ["smart", "truncate", "summarize"], "budget": [2_000, 3_000, 4_500, 8_000]}
get_support_trace = cache(sample_traces.build_support_trace)


def build_private_trace():
    """Return a trace with personal data and unsafe text, whose framework drops a constraint."""
    messages = sample_traces.build_private_messages()
    return make_chat_trace(messages, lambda sent: sent if len(sent) < 6 else [sent[0], *sent[4:]])


def build_fork(trace, stopped=None):
    parent = trace[-1]
    edited = edits.drop(parent, len(parent.blocks) - 2)
    answer = "I cannot tell where it is. Could you give me the order's number, Quentin?"
    forked_trace = build_trace(
        [make_chat_call(edited.request["messages"], make_assistant_message(answer))], id="fork"
    )
    original, tools = parent.reply[0].blocks[0].text, (ToolUse("track_parcel", "recorded"),)
    return Fork(parent, edited, forked_trace, original, answer, tools, SPENDING, SPENDING, stopped)


def build_why(trace, effects=(9.5, 2.25, 0.5), stopped=None):
    window = trace[-1]
    last_index = len(window.blocks) - 1
    influences = [
        Influence(last_index - offset, window.blocks[last_index - offset], effect, 1)
        for offset, effect in enumerate(effects)
    ]
    answer = window.reply[0].blocks[0].text
    return Why(
        window,
        "gpt-4o",
        "log-probability",
        tuple(influences),
        1,
        SPENDING,
        SPENDING,
        stopped,
        answer,
    )


def build_probe(
    hit_counts=((8, 8, 7, 8, 8), (8, 6, 4, 5, 8), (7, 3, 1, 3, 8)), shape="U", stopped=None
):
    lengths, depths = (1_000, 2_000, 4_000), (0.0, 0.25, 0.5, 0.75, 1.0)
    cells = [
        ProbeCell(length, depth, count, 8)
        for length, row in zip(lengths, hit_counts, strict=False)
        for depth, count in zip(depths, row, strict=False)
    ]
    return Probe("gpt-4o", lengths, depths, tuple(cells), shape, None, SPENDING, SPENDING, stopped)


RESULT_BUILDERS = {
    "replay": lambda trace: cl.replay(trace, strategy="truncate", budget=3_000),
    "tuner": lambda trace: cl.tune(trace, strategy="truncate", budget=3_000),
    "sweep": lambda trace: cl.sweep([trace], GRID),
    "doctor": lambda trace: cl.doctor([trace]),
    "stats": lambda trace: cl.stats([trace]),
    "check": lambda trace: cl.check([trace], max_tokens=50),
    "cache": cl.cache_report,
    "carried": cl.carried,
    "fork": build_fork,
    "why": build_why,
}
