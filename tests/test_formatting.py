import pytest

from context_lab.formatting import (
    create_cost_formatter,
    format_dollars,
    format_percent,
    format_relative_change,
    format_utilization,
    pluralize,
)


def test_pluralize_uses_the_singular_only_for_one():
    assert [pluralize(count, "step") for count in (0, 1, 2000)] == [
        "0 steps",
        "1 step",
        "2,000 steps",
    ]
    assert pluralize(2, "memory", "memories") == "2 memories"


def test_percentage_reserves_0_and_100_for_exact_values():
    percentages = [format_percent(part, 1000) for part in (0, 4, 696, 996, 1000)]
    assert percentages == ["0%", "<1%", "70%", "99%", "100%"]


def test_utilization_rounds_down():
    percentages = [format_utilization(tokens, 1000) for tokens in (4, 699, 700, 1509)]
    assert percentages == ["<1%", "69%", "70%", "150%"]


@pytest.mark.parametrize(
    ("current", "baseline", "expected"),
    [(50, 100, "−50%"), (1005, 1000, "+0.5%"), (100, 100, "0%"), (None, 100, ""), (5, 0, "")],
)
def test_relative_change(current, baseline, expected):
    assert format_relative_change(current, baseline) == expected


@pytest.mark.parametrize(
    ("dollars", "expected"),
    [(None, "unknown"), (0, "$0.00"), (1e-5, "<$0.0001"), (0.05, "$0.0500"), (1234.5, "$1,234.50")],
)
def test_dollar_precision_depends_on_the_amount(dollars, expected):
    assert format_dollars(dollars) == expected


def test_costs_of_one_column_have_the_same_precision():
    costs = [2.5, 0.01, 0, None]
    expected = ["$2.5000", "$0.0100", "$0.0000", "unknown"]
    assert list(map(create_cost_formatter(costs), costs)) == expected
    assert create_cost_formatter([25.0])(25.0) == "$25.00"
