"""A LinkedSequence behaves like a tuple, and shares its prefixes."""

import pickle
import random
from operator import eq

import pytest

from context_lab.core import LinkedSequence

EMPTY = LinkedSequence()


@pytest.mark.parametrize("length", [0, 1, 2, 7, 33])
def test_indexes_and_slices_match_a_tuple(length):
    expected = tuple(range(length))
    sequence = EMPTY.extend(expected)
    assert list(sequence) == list(expected)
    assert list(reversed(sequence)) == list(reversed(expected))
    assert [sequence[index] for index in range(-length, length)] == [*expected, *expected]
    bounds = [None, -40, -3, -1, 0, 1, 5, 40]
    for key in (slice(a, b, step) for a in bounds for b in bounds for step in (None, 2, -1)):
        assert tuple(sequence[key]) == expected[key]
    with pytest.raises(IndexError):
        sequence[length]


def test_append_leaves_the_original_unchanged_and_shares_it():
    original = EMPTY.extend("abc")
    first, second = original.append("d"), original.append("e")
    assert (original, first, second) == (tuple("abc"), tuple("abcd"), tuple("abce"))
    assert first[:3] is second[:3] is original


def test_common_prefix_matches_a_direct_comparison_on_random_branches():
    generator, sequences = random.Random(0), [EMPTY, LinkedSequence()]
    for _ in range(150):
        base = generator.choice(sequences)
        items = generator.choices([0, 1], [9, 1], k=generator.randrange(30))
        sequences.append(base[: generator.randrange(len(base) + 1)].extend(items))
    for _ in range(500):
        first, second = generator.sample(sequences, 2)
        differences = [a != b for a, b in zip(first, second, strict=False)]
        expected = [*differences, True].index(True)
        assert first.common_prefix(second, eq) == first.common_prefix(list(second), eq) == expected


def test_common_prefix_compares_no_item_of_a_shared_node():
    shared, compared = EMPTY.extend(range(10_000)), []
    first, second = shared.append("a"), shared.extend("bc")
    assert first.common_prefix(second, lambda *pair: compared.append(pair)) == 10_000
    assert compared == [("a", "b")]


def test_a_long_sequence_is_pickled_and_freed_without_recursion():
    sequence = EMPTY.extend(range(100_000))
    assert pickle.loads(pickle.dumps(sequence)) == sequence
