"""Detection of chat template tokens that a base model was never trained to write.

Their output rows are nearly identical, so no change to the hidden state, and hence no LoRA, can select one of them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...curriculum.progress import log
from ...eval.models.loading import LocalModel

MAX_RELATIVE_DISTANCE = 0.05
"""A row is untrained within this distance of another row, as a fraction of the median row norm."""
CHUNK_ROWS = 8192


def select_trainable_tokens(model: LocalModel) -> dict[str, list[int]] | None:
    """Return PEFT's `trainable_token_indices` for the untrained tokens that replies need, or None if there are none."""
    output_head, embedding = model.network.get_output_embeddings(), model.network.get_input_embeddings()
    token_ids = find_untrained_rows(output_head.weight, model.chat.collect_reply_marker_ids())
    if not token_ids:
        return None
    log.warning(
        "The model's output rows for %s are untrained, so the adapter trains those rows too.",
        ", ".join(model.chat.tokenizer.convert_ids_to_tokens(token_ids)),
    )
    # PEFT applies an embedding's trainable rows to a tied output head, but not the reverse.
    layer = embedding if embedding.weight is output_head.weight else output_head
    return {name: token_ids for name, module in model.network.named_modules() if module is layer}


@torch.no_grad()
def find_untrained_rows(weight: Tensor, token_ids: Sequence[int]) -> list[int]:
    """Return the `token_ids` whose row in `weight` nearly equals another row."""
    if not token_ids:
        return []
    rows = weight[list(token_ids)].float()
    chunks = weight.split(CHUNK_ROWS)  # a float32 copy of a whole output head can take gigabytes
    threshold = MAX_RELATIVE_DISTANCE * torch.cat([chunk.float().norm(dim=1) for chunk in chunks]).median()
    distances = torch.cat([torch.cdist(rows, chunk.float()) for chunk in chunks], dim=1)
    match_counts = (distances <= threshold).sum(dim=1).tolist()
    return [token_id for token_id, count in zip(token_ids, match_counts, strict=True) if count > 1]
