"""Bracket strings: balanced ones, and near misses that neither counting nor the two ends can all tell apart."""

import hashlib
import itertools
import json
import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

POSITIVE, SWAP, FLIP = KINDS = ("positive", "swap", "flip")
SHORTEST_SWAP = 6
RISES = {"(": 1, ")": -1}


class Example(NamedTuple):
    text: str
    kind: str

    @property
    def label(self) -> bool:
        return self.kind == POSITIVE


def depths(text: Sequence[str]) -> list[int]:
    return list(itertools.accumulate(map(RISES.__getitem__, text)))


def never_negative(text: Sequence[str]) -> bool:
    return min(depths(text)) >= 0


#: What a model could learn in place of the task.
SIMPLE_RULES: dict[str, Callable[[str], bool]] = {
    "end_tokens": lambda text: text[0] == "(" and text[-1] == ")",
    "counting": lambda text: 2 * text.count("(") == len(text),
    "no_negative_prefix": never_negative,
}


def _below(rng: random.Random, bound: int) -> int:
    # random() is the one method whose stream Python promises to keep across versions.
    return int(rng.random() * bound)


def _shuffled(rng: random.Random, opening: int, closing: int) -> list[str]:
    return sorted("(" * opening + ")" * closing, key=lambda _: rng.random())


def dyck_word(rng: random.Random, length: int) -> list[str]:
    """Uniform by the cycle lemma: with one extra `)`, exactly one rotation first goes negative at its very end."""
    brackets = _shuffled(rng, length // 2, length // 2 + 1)
    levels = depths(brackets)
    cut = levels.index(min(levels))
    return brackets[cut + 1 :] + brackets[:cut]


def swapped(rng: random.Random, length: int) -> list[str]:
    """As many `(` as `)`, in an invalid order."""
    while True:
        if length < SHORTEST_SWAP:
            word = _shuffled(rng, length // 2, length // 2)
        else:
            word = dyck_word(rng, length)
            first, second = (1 + _below(rng, length - 2) for _ in range(2))
            word[first], word[second] = word[second], word[first]
        if not never_negative(word):
            return word


def flipped(rng: random.Random, length: int) -> list[str]:
    word = dyck_word(rng, length)
    index = _below(rng, 2) if length == 2 else 1 + _below(rng, length - 2)
    word[index] = ")" if word[index] == "(" else "("
    return word


def draw(rng: random.Random, count: int, shortest: int, longest: int) -> list[Example]:
    makers = {POSITIVE: dyck_word, SWAP: swapped, FLIP: flipped}
    examples = []
    for _ in range(count):
        length = shortest + 2 * _below(rng, (longest - shortest) // 2 + 1)
        kind = (POSITIVE, POSITIVE, SWAP, FLIP)[_below(rng, 4)]
        examples.append(Example("".join(makers[kind](rng, length)), kind))
    return examples


def fixed_set(seed: int, count: int, lengths: Sequence[int]) -> list[Example]:
    return draw(random.Random(seed), count, *lengths)


def digest(examples: Sequence[Example]) -> str:
    return hashlib.sha256(json.dumps(examples).encode()).hexdigest()


def longest_at(step: int, longest: int, first_longest: int, ramp_steps: int) -> int:
    """The curriculum. It grows in pairs of brackets."""
    if step >= ramp_steps:
        return longest
    return first_longest + 2 * ((longest - first_longest) // 2 * step // ramp_steps)


def training_stream(seed: int) -> random.Random:
    """It depends on the seed alone, so both arms see the same stream. No seed's stream is a fixed set's."""
    return random.Random(f"training {seed}")


def training_batches(
    seed: int | random.Random,
    batch_size: int,
    lengths: Sequence[int],
    first_longest: int,
    ramp_steps: int,
    start: int = 0,
) -> Iterator[list[Example]]:
    """From a seed, or from its stream as it stood after `start` batches."""
    rng = seed if isinstance(seed, random.Random) else training_stream(seed)
    for step in itertools.count(start):
        yield draw(rng, batch_size, lengths[0], longest_at(step, lengths[1], first_longest, ramp_steps))
