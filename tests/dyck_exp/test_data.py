import itertools
import random
from collections import Counter

import pytest
from scipy import stats

from dyck_exp import data


def stack_accepts(text):
    stack = []
    for bracket in text:
        if bracket == "(":
            stack.append(bracket)
        elif not stack:
            return False
        else:
            stack.pop()
    return not stack


@pytest.mark.parametrize("lengths", [(2, 20), (22, 40), (42, 60), (62, 80)])
def test_labels_agree_with_a_stack_and_lengths_are_uniform(lengths):
    examples = data.fixed_set(7, 2000, lengths)
    assert all(stack_accepts(example.text) == example.label for example in examples)
    counts = Counter(len(example.text) for example in examples)
    assert set(counts) == set(range(lengths[0], lengths[1] + 1, 2))
    assert stats.chisquare(list(counts.values())).pvalue > 0.001
    kinds = Counter(example.kind for example in examples)
    assert stats.chisquare([kinds[kind] for kind in data.KINDS], [1000, 500, 500]).pvalue > 0.001


@pytest.mark.parametrize("length", [2, 6, 10])
def test_positives_are_uniform_over_dyck_words(length):
    words = {word for word in map("".join, itertools.product("()", repeat=length)) if stack_accepts(word)}
    rng = random.Random(length)
    counts = Counter("".join(data.dyck_word(rng, length)) for _ in range(100 * len(words)))
    assert set(counts) == words
    assert len(words) == 1 or stats.chisquare(list(counts.values())).pvalue > 0.001


def test_negatives_keep_the_ends_and_swaps_keep_the_counts():
    for text, kind in data.fixed_set(3, 1000, (6, 30)):
        assert (text[0], text[-1]) == ("(", ")")
        assert abs(text.count("(") - text.count(")")) == (2 if kind == "flip" else 0)


def test_curriculum_follows_its_formula():
    assert all(data.longest_at(step, 20, 8, 500) == 2 * min(10, 4 + 6 * step // 500) for step in range(700))
    first_batch = next(data.training_batches(1000, 256, (2, 20), 8, 500))
    assert {len(example.text) for example in first_batch} == {2, 4, 6, 8}
