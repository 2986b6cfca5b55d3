"""Check the answer to each lesson's exercise against the shipped recordings."""

from numbers import Real

import context_lab as cl
from context_lab.analysis.attention import PUBLISHED
from context_lab.providers import count_text

from .billing import bill
from .story_recordings import recording


class WrongAnswerError(Exception):
    """Its message explains what is wrong, without revealing the correct answer."""


def check(lesson, answer):
    """Print whether an answer is right, and why."""
    if answer is None:
        print("Not yet: put your answer in place of None, and run this cell again.")
        return
    try:
        print(f"Right. {EXERCISE_CHECKS[lesson - 1](answer)}")
    except (WrongAnswerError, cl.ContextLabError) as error:
        print(f"Not quite. {error}")


def _require(condition, message):
    if not condition:
        raise WrongAnswerError(message)


def _require_number(answer):
    _require(isinstance(answer, Real), "The answer is a number.")


def _replay_answer(trace, settings):
    _require(isinstance(settings, dict | cl.Config), 'Give settings, such as {"budget": 900}.')
    result = cl.replay(trace, **settings)
    _require(not result.wont_fit, f"The window does not fit at steps {list(result.wont_fit)}.")
    return result


def _format_lost_facts(result):
    return ", ".join(dict.fromkeys(fact.text for fact in result.facts.lost))


def _check_unused_tool(answer):
    _require_number(answer)
    stats = cl.stats(recording("trip")["trip"])
    [unused] = [tool for tool in stats.tools if not tool.calls]
    hint = "Find the tool that has no `tool_calls` block, and add it up over every window."
    _require(abs(answer / unused.tokens - 1) < 0.11, hint)
    return f"{unused.tool} took {unused.tokens / stats.tokens:.0%} of all that the model read."


def _check_minimum_budget(answer):
    _require_number(answer)
    trip = recording("trip")["trip"]

    def get_levels(budget):
        result = _replay_answer(trip, {"budget": budget, "auto_compact": False})
        return [window.level for window in result.windows]

    _require(
        set(get_levels(answer)) == {"normal"}, f"The last step is at {get_levels(answer)[-1]}."
    )
    _require(
        set(get_levels(answer - 1)) != {"normal"}, "It stays normal, but so does a smaller budget."
    )
    return "The largest window is just under 70% of that."


def _check_document_order(answer):
    ranks = [1, 2, 3, 4, 5]
    is_permutation = isinstance(answer, list | tuple) and sorted(map(str, answer)) == list(
        map(str, ranks)
    )
    _require(is_permutation, "Give a list with each of 1, 2, 3, 4 and 5 once.")
    risk = {int(rank): PUBLISHED.risk(index / 4, 8000) for index, rank in enumerate(answer)}
    for rank in (1, 2):
        worse = [other for other in ranks[rank:] if risk[other] < risk[rank]]
        _require(not worse, f"Document {rank} is at more risk than a less useful one.")
    return "The best two take the two ends. Sorting by rank would bury the second best."


def _check_pins(answer):
    settings = {"strategy": "truncate", "budget": 1100, "pinned": answer}
    result = _replay_answer(recording("trip")["trip"], settings)
    _require(not result.lost, f"It still loses {_format_lost_facts(result)}.")
    return f"Nothing needed is lost, and the largest window has {result.peak:,} tokens."


def _check_cheaper_settings(answer):
    trip = recording("trip")["trip"]
    result, baseline = _replay_answer(trip, answer), cl.replay(trip, history_limit=8)
    cost, uncut_cost = bill(result.windows), bill(trip)
    _require(
        result.peak <= baseline.peak,
        f"A window has {result.peak:,} tokens, over {baseline.peak:,}.",
    )
    lost_count, max_lost_count = len(result.lost), len(baseline.lost)
    _require(
        lost_count <= max_lost_count,
        f"It loses {lost_count} needed facts, and the limit of 8 loses {max_lost_count}.",
    )
    _require(
        cost < uncut_cost,
        f"The bill is {cost:,.0f}, and sending everything costs {uncut_cost:,.0f}.",
    )
    return f"The bill is {cost:,.0f}, against {uncut_cost:,.0f} for sending everything."


def _check_selector(answer):
    from .stories import CHAT, QUIZ

    _require(callable(answer), "Give the function itself: answer = choose")
    evidence = {"pet": "Biscuit", "sister": "Lisbon", "bike": "green"}
    chosen = {topic: answer(question, list(CHAT)) for topic, question in QUIZ.items()}
    _require(all(message in CHAT for message in chosen.values()), "Return one of the messages.")
    missed = [QUIZ[topic] for topic, word in evidence.items() if word not in chosen[topic]]
    _require(len(missed) <= 1, f"It picks the wrong message for: {' '.join(missed)}")
    return f"It misses only: {missed[0]} Can you see why?" if missed else "It finds all three."


def _check_handoff(answer):
    _require(isinstance(answer, str), "Give the handover as a text.")
    required_words = {
        "the cause": "certificate",
        "the orders lost": "212",
        "why no alarm rang": "monitor",
    }
    missing = [fact for fact, word in required_words.items() if word not in answer.lower()]
    _require(not missing, f"It does not say {' or '.join(missing)}, in the report's own terms.")
    _require((tokens := count_text(answer)) <= 30, f"It has {tokens} tokens.")
    return f"In {tokens} tokens, it has what all three need."


def _check_fix(answer):
    _require(isinstance(answer, dict | cl.Config), "Give settings, such as tuner.config.")
    forgot = recording("forgot")["forgot"]
    result = _replay_answer(forgot, {**answer, "expect": ["4821"]})
    _require(not result.facts.lost, f"It loses {_format_lost_facts(result)}.")
    tokens, recorded_tokens = result.tokens, result.recorded_tokens
    _require(
        tokens < recorded_tokens,
        f"It keeps the code, but sends {tokens:,} tokens, against {recorded_tokens:,}.",
    )
    return (
        f"It keeps the code, and sends {tokens:,} tokens against the recorded {recorded_tokens:,}."
    )


EXERCISE_CHECKS = (
    _check_unused_tool,
    _check_minimum_budget,
    _check_document_order,
    _check_pins,
    _check_cheaper_settings,
    _check_selector,
    _check_handoff,
    _check_fix,
)
