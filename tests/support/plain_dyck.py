"""The Dyck-1 model written the plain way, with padding and stock layers: the oracle and the benchmark's baseline."""

import torch
from torch.nn import functional as F

from dyck_exp.packing import VOCABULARY
from dyck_exp.schema import EPSILON


def norm(x, gain):
    return F.rms_norm(x, gain.shape, gain, EPSILON)


def plain_block(block, x, alpha, heads):
    h = norm(x, block.attention_in_gain)
    q, k, v = (F.linear(h, w).unflatten(-1, (heads, -1)).transpose(1, 2) for w in (block.query, block.key, block.value))
    mixed = F.scaled_dot_product_attention(norm(q, block.query_gain), norm(k, block.key_gain), v, is_causal=True)
    x = norm(alpha * x + F.linear(mixed.transpose(1, 2).flatten(2), block.attention_out), block.attention_out_gain)
    h = norm(x, block.feed_in_gain)
    update = F.linear(F.silu(F.linear(h, block.gate)) * F.linear(h, block.up), block.down)
    return norm(alpha * x + update, block.feed_out_gain)


def plain_logits(model, texts):
    shape = model.shape
    longest = max(map(len, texts)) + 2
    tokens = torch.tensor([[VOCABULARY[token] for token in f"^{text}?".ljust(longest, "^")] for text in texts])
    recall = norm(F.embedding(tokens, model.embedding), model.embedding_gain)
    x = torch.zeros_like(recall)
    for loop in range(shape.loops):
        if loop == shape.loops - shape.bptt_window:
            x = x.detach()
        x = x + recall
        for block in model.blocks:
            x = plain_block(block, x, (2 * shape.blocks * shape.loops) ** shape.p, shape.heads)
    last = x[torch.arange(len(texts)), [len(text) + 1 for text in texts]]
    return F.linear(norm(last, model.final_gain), model.head)


def plain_loss(model, examples):
    logits = plain_logits(model, [example.text for example in examples])
    return F.cross_entropy(logits, torch.tensor([int(example.label) for example in examples]))
