"""Which sentences of a user's message state a constraint."""

import pytest

from context_lab.text.constraints import find_constraints


@pytest.mark.parametrize(
    ("user_text", "expected"),
    [
        ("Hello there. Never push to main. Thanks!", ("Never push to main.",)),
        ("I don’t eat pork\nI don't know why", ("I don’t eat pork",)),
        ("Must I always pay first?", ()),
        ("Run this:\n```\n# never edit this file\n```", ()),
        ("<output>You must install the package first.</output>", ()),
    ],
)
def test_only_stated_rules_are_constraints(user_text, expected):
    assert find_constraints(user_text) == expected
