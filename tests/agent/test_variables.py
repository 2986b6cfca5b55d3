"""Large tool results become variables."""

import json

import pytest

from context_lab.agent import tool
from tests.agent.scripts import (
    generate_text,
    get_sent_results,
    get_sent_tool_names,
    reply_with_call,
)

ROWS = [
    {"id": number, "city": "Oslo" if number == 777 else "Lima", "price": 2} for number in range(900)
]


def sales():
    return ROWS


def test_a_large_result_becomes_a_variable_that_can_be_queried_and_passed(server, create_agent):
    def total(rows: list[dict]):
        return sum(row["price"] for row in rows)

    query = reply_with_call("query_variable", name="$sales_1", query="[?city=='Oslo'].id")
    server.script(reply_with_call("sales"), query, reply_with_call("total", rows="$sales_1"))
    agent = create_agent(sales, total)
    trace = agent.run("Go.").trace
    placeholder, query_result, total_result = get_sent_results(server)
    assert (
        "list[900] of {id: int, city: str, price: int}" in placeholder and "Oslo" not in placeholder
    )
    assert (query_result, total_result) == ("[777]", "1800") and agent.variables["sales_1"] is ROWS
    assert ["query_variable" in get_sent_tool_names(server, number) for number in (0, 1)] == [
        False,
        True,
    ]
    hidden = next(change for change in trace[1].changes if change.action == "hidden")
    assert (
        hidden.reason == "variable_threshold" and hidden.tokens_before > 7000 > hidden.tokens_after
    )
    assert hidden.after in {block.hash for block in trace[1].blocks} and not trace[2].changes
    assert "Oslo" in json.dumps(trace[1].labels.before)


@pytest.mark.parametrize(
    ("value", "options", "is_variable"),
    [
        (ROWS[:20], {}, False),
        (ROWS[:20], {"variable_threshold": 200}, True),
        (json.dumps(ROWS), {}, True),
        (generate_text("x", 700), {}, False),
        (ROWS, {"context": False}, False),
    ],
    ids=["small", "threshold", "json text", "prose", "off"],
)
def test_only_large_structured_results_become_variables(
    server, create_agent, value, options, is_variable
):
    server.script(reply_with_call("get"))
    create_agent(tool(lambda: value, name="get"), **options).run("Go.")
    assert ("$get_1" in get_sent_results(server)[0]) == is_variable


def test_variable_substitution_follows_the_parameter_type(server, create_agent):
    def kinds(text: str = "", rows: list | None = None):
        return [text[:7], len(rows or ())]

    argument_sets = [{"text": "sales_1"}, {"text": "$sales_1"}, {"rows": "sales_1"}]
    server.script(
        reply_with_call("sales"),
        *(reply_with_call("kinds", **arguments) for arguments in argument_sets),
    )
    create_agent(sales, kinds).run("Go.")
    assert [json.loads(text) for text in get_sent_results(server)[1:]] == [
        ["sales_1", 0],
        ['[{"id":', 0],
        ["", 900],
    ]


def test_a_dataframe_passes_between_tools_as_itself(server, create_agent):
    import pandas

    def mean(table: pandas.DataFrame):
        return table.price.mean()

    server.script(reply_with_call("get"), reply_with_call("mean", table="$get_1"))
    create_agent(tool(lambda: pandas.DataFrame(ROWS), name="get"), mean).run("Go.")
    assert get_sent_results(server)[1] == "2.0"
