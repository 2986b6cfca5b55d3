"""Answers are validated against `output`."""

import pydantic
import pytest

from tests.agent.scripts import (
    get_change_reasons,
    get_sent_text,
)


class Verdict(pydantic.BaseModel):
    refund: bool
    amount: float


def test_an_answer_is_retried_until_it_matches_the_schema(server, create_agent):
    server.script('{"refund": true}', '```json\n{"refund": true, "amount": 5}\n```')
    result = create_agent(output=Verdict).run("Decide.")
    assert result.output == Verdict(refund=True, amount=5) and result.stopped is None
    assert server.requests[0]["response_format"]["json_schema"]["schema"]["required"] == [
        "refund",
        "amount",
    ]
    assert "amount: Field required" in get_sent_text(server) and (
        "added",
        "output",
    ) in get_change_reasons(result.trace[0])


@pytest.mark.parametrize("kind", [list[int], {"type": "array", "items": {"type": "integer"}}])
def test_a_schema_need_not_be_an_object(server, create_agent, kind):
    server.script('{"value": ["x"]}', '{"value": [1]}')
    assert create_agent(output=kind).run("List.").output == [1]
    assert server.requests[0]["response_format"]["json_schema"]["schema"]["type"] == "object"


def test_an_answer_that_never_matches_has_the_stop_reason_output(create_agent):
    result = create_agent(output=Verdict, max_steps=1).run("Decide.")
    assert (result.stopped, result.output) == ("output", None)
