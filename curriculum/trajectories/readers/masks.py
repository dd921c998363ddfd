"""Other trainers' loss-mask flags, converted to OpenAI's `weight`."""

import json
import re
from typing import Any

from ...errors import UserError
from ...storage import Json
from ...text import clipped
from .turns import is_reply

# The value of each flag that excludes a message from the loss.
_MASKING_VALUES = dict.fromkeys(
    ("loss", "loss_weight", "loss_mask", "loss_scale", "step_loss_mask", "train", "training", "trainable"), 0
) | {"masked": 1}
_MASK_KEY = re.compile(r"(?:^|_)(?:loss|mask(?:s|ed)?|train(?:ing|able)?|weights?)(?:_|$)", re.IGNORECASE)
_RECORD_MASK_KEY = re.compile(r"(?:\w*(?:loss|train|assistant|completion)_)?masks?|loss_weights|train_on_\w+")
_RECORD_FLAG_KEYS = ("weight", "loss_weight", "sample_weight", "train", "trainable")
_MESSAGE_KEYS = frozenset({"role", "content", "tool_calls", "tool_call_id", "name", "weight", "from", "value"})


def convert_mask_flags(row: Json, messages: list[Any], is_strict: bool) -> None:
    """Set `weight` to 0 on each masked reply. With `is_strict`, refuse a mask that cannot be converted."""
    for key, value in row.items() if is_strict else ():
        # A record's `train: false` may also mean the test split, whose calls must not become optional in a suite.
        is_masking_flag = key in _RECORD_FLAG_KEYS and value == 0
        if is_masking_flag or (value not in (None, "", []) and _RECORD_MASK_KEY.fullmatch(key)):
            raise UserError(f"`{key}` looks like a loss mask; give each masked message `weight` 0, or rename the field")
    for index, message in enumerate(messages):
        if not message.keys() <= _MESSAGE_KEYS and is_reply(message):
            for key in [key for key in message if key != "weight" and _MASK_KEY.search(key)]:
                if key in _MASKING_VALUES and message[key] in (0, 1):
                    if message.pop(key) == _MASKING_VALUES[key]:
                        message["weight"] = 0
                elif is_strict and message[key] is not None:
                    raise UserError(
                        f"messages.{index}: `{key}` is {clipped(json.dumps(message[key]), 40)}, which looks like a "
                        "loss mask; replace it with `weight` 0 (not trained) or 1 (trained)"
                    )


def describe_ignored_weights(row: Json) -> list[str]:
    """A fractional weight may be a curriculum key, so it is reported and not refused."""
    return [
        f"the sample weight `{key}` is not applied; each trained token has the same weight"
        for key in ("weight", "loss_weight", "sample_weight")
        if isinstance(row.get(key), int | float) and row[key] != 1
    ]
