"""What a run was made from. Its hashes decide whether a run folder may be resumed."""

import os
import platform
from importlib.metadata import version
from zlib import crc32

import torch

from ...curriculum.load.version import LAMBDA, LOAD_VERSION, OMEGA
from ...curriculum.storage import Json, digest
from ...eval.models.identity import hash_model
from ...eval.models.loading import LocalModel
from ...eval.models.sources import weights_hash
from ...eval.rollouts.episode import CHECKER_VERSION
from .data import Material
from .tokens import Tokens

PACKAGES = ("toolload", "torch", "transformers", "trl", "peft", "accelerate")


def make_manifest(material: Material, model: LocalModel, model_name: str) -> Json:
    """The part that does not depend on the schedule, the seed or the tokens."""
    network = model.network
    load_settings = {"version": LOAD_VERSION, "lambda": LAMBDA, "omega": OMEGA}
    return {
        "versions": {"python": platform.python_version()} | {package: version(package) for package in PACKAGES},
        "device": torch.cuda.get_device_name(network.device) if network.device.type == "cuda" else "cpu",
        "cuda_visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "model_commit": model.commit,
        "dtype": str(network.dtype).removeprefix("torch."),
        "shares_prefixes": model.shares_prefixes,
        "template": "toolload" if model.chat.uses_own_template else "model",
        "load": load_settings,
        "checker_version": CHECKER_VERSION,
        "hashes": {
            "data": digest([digest(trajectory.to_json()) for trajectory in material.trajectories]),
            "load settings": digest(load_settings),
            "model weights": weights_hash(network),
            "model files": hash_model(model_name),
            "precision": str(network.dtype),
            "checker": CHECKER_VERSION,
        }
        | {f"suite {suite.name}": suite.hash for suite in material.suites}
        | ({"validation": material.validation.hash} if material.validation else {}),
    }


def tokens_hash(examples: Tokens) -> str:
    return digest([crc32(part.tokens.tobytes()) for parts in examples.values() for part in parts])
