"""Random token trees, and attention over them one token at a time."""

import torch
from torch.nn.functional import scaled_dot_product_attention

from toolload.eval.models.tree import Branch


def random_branches(rng):
    """Behind two prefixes and none, with slots in any order, as a cache lends them."""
    free = rng.sample(range(900), 900) if rng.random() < 0.5 else list(reversed(range(900)))
    branches = []
    for size in rng.sample([0, 9, 60], 3):
        prefix = [free.pop() for _ in range(size)]
        for _ in range(rng.randint(1, 4)):
            length = rng.choice([1, 1, 2, 30])
            own = [free.pop() for _ in range(length + rng.choice([0, 20]))]
            branches.append(Branch(length, prefix + own, rng.choice([size, size, size // 2])))
    return branches


def token_by_token(branches, queries, pairs, scale):
    paths = [path[:end] for length, path, _ in branches for end in range(len(path) - length + 1, len(path) + 1)]
    outputs = []
    for query, path in zip(queries, paths, strict=True):
        keys, values = pairs[path].transpose(0, 1).tensor_split([query.shape[-1]], -1)
        outputs.append(scaled_dot_product_attention(query[:, None], keys, values, scale=scale, enable_gqa=True)[:, 0])
    return torch.stack(outputs)
