"""The layers between the matrix products, with their derivatives. Rows are tokens; widths are multiples of 16."""

import numpy as np
from numpy import ndarray

from dyck_exp.schema import EPSILON
from replab.simd.functions import exp
from replab.simd.jit import inlined
from replab.simd.lanes import LANES, fma, load, single, store, total


@inlined
def normalise(x: ndarray) -> ndarray:
    """Scale each row to unit RMS, in place, and return the scales."""
    rows, width = x.shape
    scales = np.empty(rows, np.float32)
    for row in range(rows):
        squares = single(0)
        for at in range(0, width, LANES):
            squares = fma(load(x, (row, at)), load(x, (row, at)), squares)
        scales[row] = total(squares)
    for row in range(rows):
        scales[row] = np.float32(1) / np.sqrt(scales[row] / np.float32(width) + np.float32(EPSILON))
    for row in range(rows):
        for at in range(0, width, LANES):
            store(x, (row, at), load(x, (row, at)) * scales[row])
    return scales


@inlined
def normalise_backward(grad: ndarray, normalised: ndarray, scales: ndarray) -> None:
    rows, width = grad.shape
    for row in range(rows):
        products = single(0)
        for at in range(0, width, LANES):
            products = fma(load(grad, (row, at)), load(normalised, (row, at)), products)
        along = total(products) * np.float32(-1 / width)
        for at in range(0, width, LANES):
            store(grad, (row, at), fma(load(normalised, (row, at)), along, load(grad, (row, at))) * scales[row])


@inlined
def add_scaled(target: ndarray, x: ndarray, factor: float) -> None:
    for row in range(len(x)):
        for at in range(0, x.shape[1], LANES):
            store(target, (row, at), fma(load(x, (row, at)), factor, load(target, (row, at))))


@inlined
def amplify(x: ndarray, gain: ndarray) -> ndarray:
    y = np.empty_like(x)
    for row in range(len(x)):
        for at in range(0, len(gain), LANES):
            store(y, (row, at), load(x, (row, at)) * load(gain, at))
    return y


@inlined
def gain_gradient(grad: ndarray, x: ndarray) -> ndarray:
    result = np.empty(x.shape[1], np.float32)
    for at in range(0, len(result), LANES):
        products = single(0)
        for row in range(len(x)):
            products = fma(load(grad, (row, at)), load(x, (row, at)), products)
        store(result, at, products)
    return result


@inlined
def swiglu(gate_up: ndarray) -> ndarray:
    """Returns silu(gate) * up, and leaves in place of gate and up the result's derivative by each."""
    hidden = gate_up.shape[1] // 2
    y = np.empty((len(gate_up), hidden), np.float32)
    for row in range(len(y)):
        for at in range(0, hidden, LANES):
            gate, up = load(gate_up, (row, at)), load(gate_up, (row, hidden + at))
            sigmoid = 1.0 / (1.0 + exp(-gate))
            silu = gate * sigmoid
            store(y, (row, at), silu * up)
            store(gate_up, (row, at), up * fma(silu, 1.0 - sigmoid, sigmoid))
            store(gate_up, (row, hidden + at), silu)
    return y


@inlined
def swiglu_backward(grad: ndarray, derivatives: ndarray) -> ndarray:
    """The result takes the place of `derivatives`."""
    hidden = grad.shape[1]
    for row in range(len(grad)):
        for at in range(0, hidden, LANES):
            for column in (at, hidden + at):
                store(derivatives, (row, column), load(grad, (row, at)) * load(derivatives, (row, column)))
    return derivatives


@inlined
def attend(
    query_key: ndarray, value: ndarray, gain: ndarray, starts: ndarray, seen: ndarray
) -> tuple[ndarray, ndarray]:
    """Token t attends to `seen[starts[t]:starts[t + 1]]`, with heads of 16. Returns the mix and the weights."""
    tokens, width = value.shape
    weights = np.zeros((width // LANES, len(seen) + LANES), np.float32)
    mixed = np.empty_like(value)
    for head in range(width // LANES):
        at = head * LANES
        for token in range(tokens):
            query = load(query_key, (token, at)) * load(gain, 0)
            highest = np.float32(-np.inf)
            for pair in range(starts[token], starts[token + 1]):
                score = total(query * load(query_key, (seen[pair], width + at)))
                weights[head, pair] = score
                highest = max(highest, score)
            for pair in range(starts[token], starts[token + 1]):
                weights[head, pair] -= highest
        for pair in range(0, len(seen), LANES):
            store(weights, (head, pair), exp(load(weights, (head, pair))))
        for token in range(tokens):
            mix, mass = single(0), np.float32(0)
            for pair in range(starts[token], starts[token + 1]):
                mix = fma(load(value, (seen[pair], at)), weights[head, pair], mix)
                mass += weights[head, pair]
            share = np.float32(1) / mass
            store(mixed, (token, at), mix * share)
            for pair in range(starts[token], starts[token + 1]):
                weights[head, pair] *= share
    return mixed, weights


@inlined
def attend_backward(
    grad: ndarray,
    mixed: ndarray,
    weights: ndarray,
    query_key: ndarray,
    value: ndarray,
    gain: ndarray,
    starts: ndarray,
    seen: ndarray,
) -> tuple[ndarray, ndarray, ndarray]:
    tokens, width = value.shape
    by_query_key, by_value, by_gain = np.zeros_like(query_key), np.zeros_like(value), np.zeros_like(gain)
    for head in range(width // LANES):
        at = head * LANES
        for token in range(tokens):
            by_mix, query = load(grad, (token, at)), load(query_key, (token, at))
            mix, scaled, by_scaled = load(mixed, (token, at)), query * load(gain, 0), single(0)
            for pair in range(starts[token], starts[token + 1]):
                at_value, at_key, weight = (seen[pair], at), (seen[pair], width + at), weights[head, pair]
                by_score = weight * total(by_mix * (load(value, at_value) - mix))
                store(by_value, at_value, fma(by_mix, weight, load(by_value, at_value)))
                store(by_query_key, at_key, fma(scaled, by_score, load(by_query_key, at_key)))
                by_scaled = fma(load(query_key, at_key), by_score, by_scaled)
            store(by_query_key, (token, at), by_scaled * load(gain, 0))
            store(by_gain, 0, fma(by_scaled, query, load(by_gain, 0)))
    return by_query_key, by_value, by_gain
