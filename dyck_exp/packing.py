"""Two layouts of a batch: padded rows for torch's own layers, and a prefix tree for the fused CPU block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

BOS, QUERY = "^?"
VOCABULARY = {token: index for index, token in enumerate(f"(){BOS}{QUERY}")}


class Padded(NamedTuple):
    #: (strings, longest). Attention is causal, so what follows a string's QUERY cannot reach it.
    tokens: torch.Tensor
    #: For each string, the flat position of its QUERY token.
    queries: torch.Tensor


class Tree(NamedTuple):
    """The model is causal and has no positional encoding, so strings that share a prefix share its states."""

    tokens: torch.Tensor
    queries: torch.Tensor
    #: Token t attends to `seen[starts[t]:starts[t + 1]]`: its ancestors and itself.
    starts: np.ndarray
    seen: np.ndarray


def padded(texts: Sequence[str], device: torch.device) -> Padded:
    width = max(map(len, texts)) + 2
    tokens = [[VOCABULARY[token] for token in f"{BOS}{text}{QUERY}".ljust(width, BOS)] for text in texts]
    queries = [row * width + len(text) + 1 for row, text in enumerate(texts)]
    return Padded(torch.tensor(tokens, device=device), torch.tensor(queries, device=device))


def prefix_tree(texts: Sequence[str]) -> Tree:
    tokens: list[int] = []
    lineage: list[int] = []
    seen: list[int] = []
    starts, queries, previous = [0], {}, ""
    for text in sorted(set(texts)):
        path = f"{BOS}{text}{QUERY}"
        while not path.startswith(previous[: len(lineage)]):
            lineage.pop()
        for token in path[len(lineage) :]:
            lineage.append(len(tokens))
            tokens.append(VOCABULARY[token])
            seen += lineage
            starts.append(len(seen))
        queries[text], previous = lineage[-1], path
    positions = torch.tensor([queries[text] for text in texts])
    return Tree(torch.from_numpy(np.array(tokens)), positions, np.array(starts, np.uint32), np.array(seen, np.uint32))
