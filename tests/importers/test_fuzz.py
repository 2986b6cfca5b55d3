"""A corrupt log yields valid calls, or raises `BadInput`."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest

from context_lab.errors import BadInput
from context_lab.importers import read_calls
from context_lab.providers import build_trace
from tests.importers.logs import LOGS, save_log

ROUNDS = int(os.environ.get("CONTEXT_LAB_FUZZ_ROUNDS", "120"))
UNEXPECTED_VALUES = [
    None,
    True,
    -1,
    1e308,
    10**30,
    "",
    "x",
    "\ud800\x00",
    "[{",
    [],
    [[]],
    ["x"],
    [{}],
    {},
]
UNEXPECTED_VALUES += [{"type": []}, {"role": "user"}, "0001-01-01T00:00:00+09:00"]


def iter_fields(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_fields(value[key])


def count_valid_calls(path):
    calls = []
    with suppress(BadInput):
        calls = list(read_calls(path, []))
    assert len({call.id for call in calls}) == len(calls)
    for call in calls:
        (window,) = build_trace([call]) or build_trace([call]).side_calls
        assert sum(block.tokens for block in window.blocks) == window.tokens
        assert isinstance(call.labels.thread, str | None)
    return len(calls)


@pytest.mark.parametrize("name", LOGS)
def test_any_field_may_be_missing_or_of_any_type(name):
    rng, call_count = random.Random(name), 0
    for _ in range(ROUNDS):
        records = json.loads(json.dumps(LOGS[name]))
        for _ in range(rng.randint(1, 3)):
            container, key = rng.choice(list(iter_fields(records)) or [([0], 0)])
            if rng.random() < 0.25:
                del container[key]
            else:
                container[key] = json.loads(json.dumps(rng.choice(UNEXPECTED_VALUES)))
        call_count += count_valid_calls(save_log(*records))
    assert call_count > ROUNDS / 5


@pytest.mark.parametrize("name", LOGS)
def test_any_bytes_may_be_changed(name):
    rng = random.Random(name)
    original = save_log(*LOGS[name]).read_bytes()
    for _ in range(ROUNDS // 3):
        start = rng.randrange(len(original))
        replacement = bytes(rng.choices(b'{}[]",:\n\\\xff\x00 1', k=rng.randrange(4)))
        Path("log").write_bytes(
            original[:start] + replacement + original[start + rng.randrange(30) :]
        )
        count_valid_calls("log")
