"""Fit the framing constants of each model family to billed usage.

`python -m benchmarks.framing` rewrites `context_lab/providers/tokens/framing.json`.

A count is linear in the constants, so each call is one equation. The fit minimises the absolute
error, which ignores the odd mis-billed call, and starts from zero: a family with no evidence for
a constant gets its vendor's.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, fields
from unittest.mock import patch

import numpy as np

from benchmarks.corpus import read_rows
from context_lab.providers import WindowBuilder
from context_lab.providers.tokens import families

CONSTANT_NAMES = [field.name for field in fields(families.Framing)]
FRAMING_KEYS = sorted(families.FRAMING_BY_KEY)
TOOL_SEARCH_PATTERN = "defer_loading|tool_search|additional_tools|search_tools"
BASE = 1000  # features are read around this value, where no count is clamped at zero


@dataclass(frozen=True)
class Equation:
    """One billed call, as a linear equation in the framing constants."""

    repository: str
    api: str
    key: str
    text_tokens: int  # tokens with every constant at zero
    coefficients: tuple[int, ...]  # how often each constant is billed
    billed: int
    is_scored: bool


def count_with_constants(row, constants):
    framing = families.Framing(**constants)
    with patch.dict(families.FRAMING_BY_KEY, dict.fromkeys(FRAMING_KEYS, framing)):
        return WindowBuilder().measure(row["request"], row["api"]).counted_tokens


def build_equations():
    for row in read_rows("billing/calls.jsonl.gz"):
        # A deferred tool brings a search prompt that the request does not show.
        has_tool_search = row["keys_sorted"] and re.search(
            TOOL_SEARCH_PATTERN, json.dumps(row["request"])
        )
        if row["countable"] and not has_tool_search:
            base = dict.fromkeys(CONSTANT_NAMES, BASE)
            base_count = count_with_constants(row, base)
            coefficients = tuple(
                count_with_constants(row, {**base, name: BASE + 1}) - base_count
                for name in CONSTANT_NAMES
            )
            yield Equation(
                row["source"].partition(":")[0],
                row["api"],
                families.get_framing_key(row["api"], row["model"]),
                base_count - BASE * sum(coefficients),
                coefficients,
                row["input_tokens"],
                not row["keys_sorted"],
            )


def get_group_penalties(key):
    """Return the penalty of each group that `key` shares constants with: vendor, API, family."""
    if key.startswith("claude"):
        return {"claude": 0.01, key: 0.3}
    family, route = key.split()
    return {"openai": 0.01, route: 0.2, family: 0.2, key: 0.3}


def fit_constants(all_equations):
    """Return the fitted table, as {row: {constant: tokens}}."""
    penalties = {
        group: weight for key in FRAMING_KEYS for group, weight in get_group_penalties(key).items()
    }
    membership = {
        key: np.array([group in get_group_penalties(key) for group in penalties], float)
        for key in FRAMING_KEYS
    }
    repeats = Counter(
        (equation.key, equation.coefficients, equation.billed - equation.text_tokens)
        for equation in all_equations
    )
    x = np.array([np.kron(membership[key], coefficients) for key, coefficients, _ in repeats])
    y = np.array([residual for _, _, residual in repeats], float)
    weights = np.sqrt(list(repeats.values()))  # a test suite repeats its favourite request
    solution = solve_least_absolute(
        x, y, weights, np.repeat(list(penalties.values()), len(CONSTANT_NAMES))
    )
    table = {key: membership[key] @ solution.reshape(len(penalties), -1) for key in FRAMING_KEYS}
    return {
        key: dict(zip(CONSTANT_NAMES, map(round, row.tolist()), strict=True))
        for key, row in table.items()
    }


def solve_least_absolute(x, y, weights, penalties):
    """Minimise the weighted absolute error and penalties, by reweighted least squares."""
    row_weights, column_weights = weights, penalties
    for _ in range(150):
        solution = np.linalg.solve(
            x.T @ (x * row_weights[:, None]) + np.diag(column_weights), x.T @ (row_weights * y)
        )
        row_weights = weights / np.maximum(abs(y - x @ solution), 0.02)
        column_weights = penalties / np.maximum(abs(solution), 0.02)
    return solution


def predict_tokens(equation, table):
    constants = table[equation.key]
    return equation.text_tokens + sum(
        use_count * constants[name]
        for name, use_count in zip(CONSTANT_NAMES, equation.coefficients, strict=True)
    )


def main():
    all_equations = list(build_equations())
    used = {
        (equation.key[0] == "c", name)
        for equation in all_equations
        for name, use_count in zip(CONSTANT_NAMES, equation.coefficients, strict=True)
        if use_count
    }
    lines = [
        f'  "{key}": '
        + json.dumps(
            {name: tokens for name, tokens in row.items() if (key[0] == "c", name) in used}
        )
        for key, row in fit_constants(all_equations).items()
    ]
    families.FRAMING_TABLE_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    print(families.FRAMING_TABLE_PATH.read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
