"""Whisper's encoder weights, from the Hugging Face hub or from a folder."""

import hashlib
import json
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
lazy import huggingface_hub

from common.errors import UserError
from common.io.messages import say
from common.numerics.cores import thread_pool

DOWNLOAD_MEGABYTES = {"whisper-tiny": 151, "whisper-base": 290, "whisper-small": 967}
_FILES = ("config.json", "model.safetensors")
_FAULTS = (OSError, ValueError, KeyError, TypeError, SafetensorError)


class Weights(NamedTuple):
    stem: dict[str, Any]
    blocks: list[dict[str, Any]]
    heads: int
    digest: str


def load_weights(name: str, blocks: int) -> Weights:
    """The first `blocks` blocks (or all, if there are fewer) of one of `DOWNLOAD_MEGABYTES`, or of a folder."""
    folder, short = Path(name).expanduser(), name.removeprefix("openai/")
    # A folder of that name may be something else, such as a run's.
    if short not in DOWNLOAD_MEGABYTES or any(path.suffix in (".safetensors", ".bin") for path in folder.glob("*")):
        try:
            return _from_folder(folder, blocks)
        except _FAULTS as error:
            raise UserError(
                f"{folder} does not hold a whole Whisper model ({error}). It needs config.json and model.safetensors "
                "or its shards, as transformers' save_pretrained writes them. Copy or save it again."
            ) from None
    with suppress(*_FAULTS):
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(f"openai/{short}", _FILES[-1]), str):
            return _from_folder(Path(cached).parent, blocks)
    say(f"Downloading openai/{short} ({DOWNLOAD_MEGABYTES[short]} MB) from huggingface.co. This happens once.")
    try:
        paths = [huggingface_hub.hf_hub_download(f"openai/{short}", file, force_download=True) for file in _FILES]
        return _from_folder(Path(paths[-1]).parent, blocks)
    except Exception as error:  # the hub's own errors, and its HTTP library's
        raise UserError(
            f"openai/{short} is missing or damaged in Hugging Face's cache, and could not be downloaded "
            f"({type(error).__name__}). Check the connection and that HF_HOME can be written, and run this again; or "
            f"put its {' and '.join(_FILES)} in a folder and give that as --features."
        ) from error


def _from_folder(folder: Path, blocks: int) -> Weights:
    """A whole model, its encoder alone or one with another head, in one file or in shards."""
    config, index = json.loads((folder / _FILES[0]).read_bytes()), folder / f"{_FILES[1]}.index.json"
    sharded = index.exists() and not (folder / _FILES[1]).exists()
    shards = json.loads(index.read_bytes())["weight_map"] if sharded else {}

    with ExitStack() as stack:
        opened = cache(lambda name: stack.enter_context(safe_open(folder / name, "numpy")))
        shards = shards or dict.fromkeys(opened(_FILES[1]).keys(), _FILES[1])
        prefix = next((key.removesuffix("conv1.bias") for key in shards if key.endswith("conv1.bias")), "")
        blocks = min(blocks, config["encoder_layers"])
        hasher = stack.enter_context(thread_pool(1))  # in order, and on another core than the reading
        return _read(lambda key: opened(shards[prefix + key]).get_tensor(prefix + key), config, blocks, hasher)


def _read(tensor: Any, config: dict[str, Any], blocks: int, hasher: Executor) -> Weights:
    digest = hashlib.sha256(str(config["encoder_attention_heads"]).encode())

    def read(key: str) -> np.ndarray:
        array = tensor(key).astype(np.float32, copy=False)
        hasher.submit(digest.update, array.data)
        return array

    def affine(key: str) -> dict[str, np.ndarray]:
        kernel = read(f"{key}.weight").T  # [out, in, taps] becomes [taps, in, out]
        return {"kernel": kernel, "bias": np.zeros(len(kernel), np.float32) if "k_proj" in key else read(f"{key}.bias")}

    def norm(key: str) -> dict[str, np.ndarray]:
        return {"scale": read(f"{key}.weight"), "bias": read(f"{key}.bias")}

    def block(key: str) -> dict[str, Any]:
        return {
            **{name: affine(f"{key}.self_attn.{name}") for name in ("q_proj", "k_proj", "v_proj", "out_proj")},
            **{name: affine(f"{key}.{name}") for name in ("fc1", "fc2")},
            **{name: norm(f"{key}.{name}") for name in ("self_attn_layer_norm", "final_layer_norm")},
        }

    stem = {"conv1": affine("conv1"), "conv2": affine("conv2"), "positions": read("embed_positions.weight")}
    layers = [block(f"layers.{i}") for i in range(blocks)]
    return Weights(stem, layers, config["encoder_attention_heads"], hasher.submit(digest.hexdigest).result())
