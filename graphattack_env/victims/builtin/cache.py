"""Training a victim once: its weights are cached by content."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from graphattack_env.core.checksums import BLANK, Damaged, read_metadata, verify, with_checksum
from graphattack_env.core.seeding import generator_lock
from graphattack_env.core.storage import (
    cache_lock,
    content_hash,
    require_known_version,
    write_to_cache,
)
from graphattack_env.victims.operators import GraphModel

FORMAT_VERSION = 1  # part of the key: raise it when an architecture or its training changes
FILE_VERSION = 2  # of the file that a key names; version 1 has no checksum


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Train with these random numbers, and give the global ones back as they were.

    Other threads wait for their turn.
    """
    gpus = [device] if device.type == "cuda" else []
    with generator_lock(), torch.random.fork_rng(gpus), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):  # `manual_seed` seeds the current one
                torch.cuda.manual_seed(seed)
        yield


def train_once(model: GraphModel, train: Callable[[], None], folder: Path, *key: object) -> None:
    """Load the weights that `key` names, or else train and store them."""
    path = folder / f"{content_hash(FORMAT_VERSION, *key)}.safetensors"
    if _load(model, path):
        return
    with cache_lock(path):
        if _load(model, path):  # another process has trained it meanwhile
            return
        train()
        weights = {name: value.cpu().clone() for name, value in model.state_dict().items()}
        content = safetensors.torch.save(weights, {"format_version": str(FILE_VERSION)} | BLANK)
        write_to_cache(path, with_checksum(content))


def _load(model: GraphModel, path: Path) -> bool:
    """Say whether it worked. A missing or damaged file leaves the model as it was."""
    try:
        content = path.read_bytes()
        version = read_metadata(content).get("format_version", "")
        if not version.isdecimal():
            return False
        require_known_version(int(version), path, FILE_VERSION)
        # A buffer may be sparse, as Pro-GNN's learnt graph is.
        buffer_bytes = sum(buffer.nbytes for buffer in model.buffers())
        verify(content, int(version), expected_zeros=buffer_bytes // 4)
        weights = safetensors.torch.load(content)
    except (OSError, Damaged, SafetensorError):
        return False
    if _shapes(weights) != _shapes(model.state_dict()):
        return False
    model.load_state_dict(weights)
    return True


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in weights.items()}
