"""How a model's weights are held. It imports no torch, so that recipes can be checked without it."""

from importlib.util import find_spec
from typing import Literal, NamedTuple

from ...curriculum.errors import UserError

Precision = Literal["auto", "float32", "bfloat16"]
Quantization = Literal["4bit"]


class Weights(NamedTuple):
    precision: Precision = "auto"
    """By default, bfloat16 on a GPU that has it natively, and otherwise float32."""
    quantization: Quantization | None = None

    def check(self) -> None:
        if self.quantization and find_spec("bitsandbytes") is None:
            raise UserError("quantization needs bitsandbytes; in the clone, run `pip install '.[qlora]'`")


AS_SUITS_THE_DEVICE = Weights()
