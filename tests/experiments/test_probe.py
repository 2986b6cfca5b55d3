import re
from random import Random

import pytest

import context_lab as cl
from context_lab import local
from context_lab.analysis.attention import PUBLISHED, get_attention_curve
from context_lab.experiments.attention_curve import ProbeCell, classify_curve_shape
from tests.chats import SUPPORT_MESSAGES, make_chat_trace
from tests.experiments.api_requests import REQUESTS, create_client

CURVES = {
    "U": lambda depth: 0.3 + 2.6 * (depth - 0.5) ** 2,
    "recency": lambda depth: 0.2 + 0.75 * depth,
    "primacy": lambda depth: 0.95 - 0.75 * depth,
    "flat": lambda depth: 0.7,
}


def locate_fact(request):
    text = "\n".join(block.text for block in cl.measure(request).blocks)
    text, name = re.fullmatch(r"(.*)What is the code for the (.+?)\?.*", text, re.S).groups()
    match = re.search(rf"{name} is (\d+)", text)
    return match.start() / len(text), match[1]


def create_responder(curve):
    """Return a responder that answers exactly the fraction `curve(depth)` at each depth."""
    accumulated = dict.fromkeys(range(5), 0.5)

    def respond(request):
        depth, code = locate_fact(request)
        is_correct, accumulated[round(depth * 4)] = divmod(
            accumulated[round(depth * 4)] + curve(depth), 1
        )
        return code if is_correct else "I cannot find it."

    return respond


@pytest.fixture
def window():
    return make_chat_trace(SUPPORT_MESSAGES)[-1]


@pytest.mark.parametrize("shape", CURVES)
def test_a_known_curve_is_recovered_and_stored(shape, window, server):
    server.respond = create_responder(CURVES[shape])
    result = cl.probe(window, client=server.openai())
    assert result.shape == shape
    assert result.spent.calls == result.estimate.calls == len(server.requests) == 120
    pooled = [
        sum(cell.accuracy for cell in result.cells if cell.depth == depth) / 3
        for depth in result.depths
    ]
    assert pooled == pytest.approx([CURVES[shape](depth) for depth in result.depths], abs=0.1)
    assert get_attention_curve("gpt-4o", cl.Lab().notes) == result.curve
    assert (result.curve.get_trough_threshold(1000) is None) == (shape == "flat")
    assert get_attention_curve("gpt-4o-mini", cl.Lab().notes) is PUBLISHED


@pytest.mark.parametrize("shape", CURVES)
def test_the_shape_is_rarely_misclassified(shape):
    def generate_rows(random):
        count_hits = lambda depth: sum(random.random() < CURVES[shape](depth) for _ in range(8))  # noqa: E731
        return [
            [ProbeCell(length, step / 4, count_hits(step / 4), 8) for step in range(5)]
            for length in (1, 2, 3)
        ]

    assert (
        sum(classify_curve_shape(generate_rows(Random(seed))) == shape for seed in range(20)) >= 18
    )


def test_the_confidence_interval_is_a_wilson_interval():
    cell, empty_cell = ProbeCell(500, 0, 8, 10), ProbeCell(500, 0, 0, 8)
    assert (cell.low, cell.high) == pytest.approx((0.490, 0.943), abs=0.001)
    assert (empty_cell.low, empty_cell.high) == pytest.approx((0, 0.324), abs=0.001)


@pytest.mark.parametrize("api", REQUESTS)
def test_facts_are_planted_at_their_depths_in_the_window_text(api, server):
    window = cl.measure(REQUESTS[api], api)
    cl.probe(window, client=create_client(api, server), lengths=[2000], trials=2)
    depths = [locate_fact(request)[0] for request in server.requests]
    assert depths == pytest.approx([0, 0.25, 0.5, 0.75, 1] * 2, abs=0.05)
    sent = cl.measure(server.requests[0], api)
    assert sent.tokens == pytest.approx(2000, rel=0.1)
    assert any("My door is 42." in block.text for block in sent.blocks)


def test_a_model_that_finds_nothing_leaves_the_default_curve(server):
    result = cl.probe("gpt-4o", client=server.openai(), lengths=300, trials=1)
    assert (result.shape, result.curve) == ("unknown", None)
    assert get_attention_curve("gpt-4o", cl.Lab().notes) is PUBLISHED


def test_reaching_a_limit_retains_the_completed_lengths(window, server):
    server.respond = create_responder(lambda depth: 1)
    result = cl.probe(window, client=server.openai(), trials=4, max_calls=23)
    assert (result.stopped, len(server.requests), len(result.cells)) == ("max_calls", 23, 8)
    assert result.curve.lengths == (500,)
    capped = cl.probe(window, client=server.openai(), max_cost=0.01)
    assert capped.stopped == "max_cost"
    assert 0.005 < capped.spent.cost <= 0.01


def test_few_trials_give_an_unknown_shape_and_later_probes_merge_lengths(window, server):
    server.respond, client = create_responder(lambda depth: 1), server.openai()
    assert cl.probe(window, client=client, lengths=300, trials=1).shape == "unknown"
    for length in (600, 300):
        cl.probe(window, client=client, lengths=length, trials=4)
    assert get_attention_curve("gpt-4o", cl.Lab().notes).lengths == (300, 600)


def test_a_provider_is_not_called_without_consent(window):
    with pytest.raises(cl.BadInput, match=r"probe on gpt-4o: up to 120 calls.*\$0\.\d\d"):
        cl.probe(window)


@pytest.mark.parametrize(
    "options",
    [{"lengths": [5]}, {"lengths": 10**7}, {"lengths": []}, {"depths": [0, 2]}, {"trials": 0}],
)
def test_a_bad_grid_is_refused(options, window):
    with pytest.raises(cl.BadInput, match=r"lengths|depths|trials"):
        cl.probe(window, dry_run=True, **options)


def test_the_embedded_model_is_probed_with_no_window():
    result = cl.probe(local.SMALLEST_MODEL, lengths=200, depths=2, trials=1)
    assert [(cell.depth, cell.trials) for cell in result.cells] == [(0, 1), (1, 1)]
    assert result.spent.cost == 0
