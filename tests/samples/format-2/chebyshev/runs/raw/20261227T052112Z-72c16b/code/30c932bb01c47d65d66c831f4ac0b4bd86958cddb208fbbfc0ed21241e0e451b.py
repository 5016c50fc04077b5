"""torch's CPU stream of normal numbers, without the seconds that importing torch takes.

torch feeds a Mersenne Twister to the Box-Muller transform, in one way below 16 numbers and in another from there on.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import ndarray, uint32

from replab.simd.functions import log, sine_and_cosine
from replab.simd.jit import inlined, kernel
from replab.simd.lanes import LANES, load, sqrt, store

WORDS, SHIFT = 624, 397
BLOCK = 16
HALF = BLOCK // 2


class Stream(NamedTuple):
    #: The twister's state, followed by room for the next one.
    words: ndarray
    #: One element each: how many words are spent, and the second number of the last single draw (or NaN).
    spent: ndarray
    spare: ndarray

    @classmethod
    def seeded(cls, seed: int) -> "Stream":
        return cls.after(np.random.RandomState(seed))

    @classmethod
    def after(cls, twister: np.random.RandomState) -> "Stream":
        state = twister.get_state(legacy=False)["state"]
        return cls(np.tile(state["key"], 2), np.array([state["pos"]]), np.array([np.nan]))


def linear_layers(twister: np.random.RandomState, sizes: tuple[int, ...]) -> ndarray:
    """The weights and biases that torch gives new layers: uniform within one over the root of the inputs."""
    bounds = np.concatenate([np.full((before + 1) * after, before**-0.5) for before, after in pairwise(sizes)])
    words = twister.randint(2**32, size=len(bounds), dtype=uint32)
    return ((words & 0xFFFFFF) * 2.0**-23 - 1) * bounds.astype(np.float32)


@inlined
def _twist(words: ndarray) -> None:
    for index in range(WORDS):
        joined = uint32(words[index] & uint32(0x80000000) | words[index + 1] & uint32(0x7FFFFFFF))
        words[index + WORDS] = words[index + SHIFT] ^ (joined >> uint32(1)) ^ (joined & uint32(1)) * uint32(0x9908B0DF)
    for index in range(WORDS):
        words[index] = words[index + WORDS]


@inlined
def _draw_words(stream: Stream, count: int) -> ndarray:
    drawn, done = np.empty(count, uint32), 0
    while done < count:
        if stream.spent[0] == WORDS:
            _twist(stream.words)
            stream.spent[0] = 0
        source, target = stream.words[stream.spent[0] : WORDS], drawn[done:]
        taken = min(len(source), len(target))
        for index in range(taken):
            word = uint32(source[index] ^ source[index] >> uint32(11))
            word = uint32(word ^ word << uint32(7) & uint32(0x9D2C5680))
            word = uint32(word ^ word << uint32(15) & uint32(0xEFC60000))
            target[index] = word ^ word >> uint32(18)
        stream.spent[0] += taken
        done += taken
    return drawn


@inlined
def _uniform53(high: int, low: int) -> float:
    return (np.int64(high & 0x1FFFFF) << 32 | np.int64(low)) * 2.0**-53


@kernel
def one_by_one(stream: Stream, count: int) -> ndarray:
    """What `count` draws of one number each would give."""
    normals = np.empty(count, np.float32)
    words = _draw_words(stream, 4 * ((count + math.isnan(stream.spare[0])) // 2))
    at = 0
    for index in range(count):
        if math.isnan(stream.spare[0]):
            angle = 2 * math.pi * _uniform53(words[at], words[at + 1])
            radius = math.sqrt(-2 * math.log1p(-_uniform53(words[at + 2], words[at + 3])))
            normals[index], stream.spare[0] = radius * math.cos(angle), radius * math.sin(angle)
            at += 4
        else:
            normals[index], stream.spare[0] = stream.spare[0], math.nan
    return normals


@inlined
def _blocks(words: ndarray) -> ndarray:
    """In each block of 16 words, the first eight give radii and the last eight give angles."""
    blocks = len(words) // BLOCK
    normals = np.empty(len(words) + LANES, np.float32)
    for index in range(len(words)):
        normals[index] = np.int32(words[index] & uint32(0xFFFFFF))
    # Halves of blocks are moved as whole lanes, and each move overwrites the spare half of the one before.
    radii, angles = np.empty(blocks * HALF + LANES, np.float32), np.empty(blocks * HALF + LANES, np.float32)
    for block in range(blocks):
        store(radii, block * HALF, load(normals, block * BLOCK))
        store(angles, block * HALF, load(normals, block * BLOCK + HALF))
    for at in range(0, blocks * HALF, LANES):
        store(radii, at, sqrt(-2.0 * log(1.0 - load(radii, at) * 2.0**-24)))
    for at in range(0, blocks * HALF, LANES):
        radius, (sine, cosine) = load(radii, at), sine_and_cosine(load(angles, at) * (2 * math.pi * 2.0**-24))
        store(radii, at, radius * cosine)
        store(angles, at, radius * sine)
    for block in range(blocks):
        store(normals, block * BLOCK, load(radii, block * HALF))
        store(normals, block * BLOCK + HALF, load(angles, block * HALF))
    return normals[: len(words)]


@kernel
def at_once(stream: Stream, count: int) -> ndarray:
    """What one draw of a float32 tensor with `count` numbers would give."""
    if count < BLOCK:
        return one_by_one(stream, count)
    normals = _blocks(_draw_words(stream, count))
    if count % BLOCK:
        last = _blocks(_draw_words(stream, np.int64(BLOCK)))
        for index in range(BLOCK):
            normals[count - BLOCK + index] = last[index]
    return normals
