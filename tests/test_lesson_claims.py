"""What the lessons say, against what their recordings give. A failure means rewriting a lesson."""

import nbformat
import pytest

import context_lab as cl
from context_lab.analysis.attention import PUBLISHED
from context_lab.commands.lessons import NOTEBOOKS_DIRECTORY
from context_lab.providers import count_text
from tests.test_notebooks import course as course


@pytest.fixture
def trip(course):
    return course.recording("trip")["trip"]


def assert_lesson_contains(lesson, *sentences):
    [path] = NOTEBOOKS_DIRECTORY.glob(f"0{lesson}_*.ipynb")
    cells = nbformat.read(path, 4).cells
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert [sentence for sentence in sentences if sentence not in text] == []


def get_lost_facts(trace, **settings):
    return {fact.text for fact in cl.replay(trace, **settings).lost}


def test_lesson_1_matches_its_recording(trip):
    question, total = trip[0].segments["input"], trip[0].tokens
    assert_lesson_contains(1, f"{question} of {total} tokens", f"made {len(trip)} calls")
    assert question < total / 10 < trip[0].segments["tools"]
    data, _, prose = (b.text for b in trip[5].blocks if b.segment == "tool_results")
    assert round(len(prose) / len(data)) == 2
    assert count_text(prose) == pytest.approx(count_text(data), rel=0.1)


def test_lesson_2_matches_its_recording(trip):
    last, totals = trip[-1].segments, cl.stats(trip)
    assert_lesson_contains(
        2,
        f"{last['tool_results']} tokens, against {last['history']} of talk",
        f"has {trip[-1].tokens:,} tokens",
        f"The total is {totals.tokens:,}",
        f"read {totals.tokens / totals.output_tokens:.0f} tokens for each",
    )
    assert max(last, key=last.get) == "tool_results"
    assert 2 <= len(cl.replay(trip, budget=1200).compactions) <= 3
    assert len(cl.replay(trip, budget=600).compactions) >= len(trip) - 3


def test_lesson_3_matches_its_recording(course):
    assert round(PUBLISHED.risk(0.5, 8000) / PUBLISHED.risk(0.5, 1000)) == 3
    assert 8000 < max(PUBLISHED.lengths) <= 9000
    probe = course.recording("probe").probe
    found, trials = sum(c.found for c in probe.cells), sum(c.trials for c in probe.cells)
    assert_lesson_contains(3, f"{found} of the {trials} codes", f"lengths={list(probe.lengths)}")
    [middle] = [cell for cell in probe.cells if cell.found < cell.trials]
    assert_lesson_contains(3, f"from {middle.low:.0%} to {middle.high:.0%}")
    assert (middle.depth, middle.found, probe.shape) == (0.5, 2, "flat")


def test_lesson_4_matches_its_recording(trip):
    everything = {"TR-301", "HT-204", "34.50"}
    expected = {
        "truncate": everything,
        "sliding_window": everything,
        "prune_tools": {"HT-204"},
        "non_destructive": {"HT-204", "34.50"},
        "summarize": set(),
        "smart": set(),
    }
    assert {name: get_lost_facts(trip, strategy=name, budget=1100) for name in expected} == expected
    assert get_lost_facts(trip, budget=1000) == {"HT-204"}
    assert get_lost_facts(trip, budget=800) == everything
    assert cl.blame(trip, "HT-204").entered == 3
    assert not any("HT-204" in window.answer for window in trip)


def test_lesson_5_matches_its_recording(course, trip):
    first, last = course.recording("clock").traces.values()
    assert all(w.usage.cached < 0.1 * w.tokens for w in first[1:])
    assert all(w.usage.cached > 0.8 * w.tokens for w in last[1:])
    result = cl.replay(trip, history_limit=8)

    def get_cost_change(price):
        return course.bill(result.windows, price) / course.bill(trip, price) - 1

    fewer = 1 - result.tokens / result.recorded_tokens
    assert_lesson_contains(
        5, f"sends {fewer:.0%} fewer tokens", f"**up** by {get_cost_change(0.1):.0%}"
    )
    assert get_cost_change(0.25) > 0 > get_cost_change(0.35)
    assert result.lost


def test_lesson_6_matches_its_recording(course):
    chat, facts = course.recording("chat"), {"pet": "Biscuit", "sister": "Lisbon", "bike": "green"}

    def get_sent_and_answered(variant):
        windows = {topic: chat[f"{topic}, {variant}"][0] for topic in facts}
        sent = {t for t, w in windows.items() if any(facts[t] in b.text for b in w.blocks)}
        return sent, {t for t, w in windows.items() if facts[t] in w.answer}

    assert get_sent_and_answered("recent") == ({"bike"}, {"bike"})
    assert get_sent_and_answered("selected") == (set(facts), {"pet", "sister"})
    assert get_sent_and_answered("everything") == (set(facts), {"sister", "bike"})
    assert "light blue" in chat["bike, selected"][0].answer
    for topic in facts:
        assert chat[f"{topic}, selected"][0].tokens < chat[f"{topic}, everything"][0].tokens / 2
    days = course.recording("memory")
    assert "New York City" in days["Tuesday, no memory"][0].answer
    assert "Oslo" in days["Tuesday, memory"][0].answer


def test_lesson_7_matches_its_recording(course):
    team, solo = course.recording("team").traces.values()
    assert_lesson_contains(
        7,
        f"{cl.stats(team).tokens} against {cl.stats(solo).tokens}",
        f"pays {course.bill(solo):.0f} and the team {course.bill(team):.0f}",
        f"which has {count_text(team[0].blocks[-1].text)} tokens",
    )
    assert len({window.answer for window in team}) == 1
    assert "212" in solo[1].answer


def test_lesson_8_matches_its_recording(course):
    case = course.recording("forgot")
    trace, fork = case["forgot"], case.fork
    assert "1234." in fork.original == trace[-1].answer
    assert max(window.tokens for window in trace) < 520 < trace[0].budget == 700
    blame = cl.blame(trace, "4821")
    assert (blame.left, blame.reason, len(trace) - 1) == (4, "history_limit", 6)
    assert "4821" in fork.answer
    assert len(fork.changes) == 1
    assert [(use.name, use.source) for use in fork.tools] == [("lookup_order", "recorded")]
    [cause] = case.why.causes
    assert "4821" in cause.block.text
    assert_lesson_contains(
        8, f"falls by {cause.effect:.1f}", f"cap of {case.why.spent.calls} calls"
    )
    lifted, lower = (cl.replay(trace, budget=budget, expect=["4821"]) for budget in (700, 600))
    assert lower.tokens < lifted.recorded_tokens < lifted.tokens
    assert not lower.facts.lost
    assert get_lost_facts(trace, budget=500)
