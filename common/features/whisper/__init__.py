"""Features from the lower blocks of Whisper's encoder. Later blocks keep the words and lose the emotion."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from common.features.feature_set import FeatureSet
from common.features.spans import FRAME_SAMPLES, FRAME_SECONDS, Segments
from common.features.whisper.encoder import MOST_TOKENS, TOKEN_SAMPLES, Block, Stem, padded, token_count
from common.features.whisper.weights import load_weights
from common.numerics.compiling import compiled
from common.numerics.rounding import product_type

FIRST_BLOCK, LAST_BLOCK = 3, 6  # counted from 1
_LENGTHS = (48, 80, 112, 144, 176, 208, 256, 320, 400, 500, 750, 1000, MOST_TOKENS)  # one compiled program each
_CHUNK_TOKENS = 500  # a long recording is heard 10 s at a time
_LONGEST_CLIP = 2 * 3600  # seconds

Tokens = Float[np.ndarray, "tokens blocks width"]


def _stem(params: Any, audio: Array, samples: Array) -> Any:
    return Stem().apply({"params": params}, audio, samples)


def _block(params: Any, x: Array, valid: Array, heads: int) -> tuple[Any, Array]:
    x = Block(heads).apply({"params": params}, x, valid)  # type: ignore[assignment]
    return x, jax.nn.standardize(x, epsilon=1e-5)


class Whisper:
    """A pretrained encoder, by name or from a folder. Kernels are rounded to `dtype`, and sums are float32."""

    def __init__(self, name: str, dtype: Any = jnp.bfloat16, last_block: int = LAST_BLOCK):
        self.name, self._dtype, self._lock = name, dtype, threading.Lock()
        self._weights = load_weights(name, last_block)
        self._first = min(FIRST_BLOCK, len(self._weights.blocks))
        self.blocks = len(self._weights.blocks) - self._first + 1
        self.width = self._weights.stem["positions"].shape[1]

    @cached_property
    def _params(self) -> tuple[Any, list[Any]]:
        def on_device(path: tuple, array: np.ndarray) -> Array:
            if path[-1].key == "kernel":
                array = array.astype(self._dtype).astype(product_type(self._dtype), copy=False)
            return jax.device_put(array)

        return jax.tree_util.tree_map_with_path(on_device, (self._weights.stem, self._weights.blocks))

    def encode(self, clips: Sequence[np.ndarray]) -> list[Tokens]:
        """Each used block's layer-normalised output. A clip of over 30 s is cut into equal pieces.

        A piece's length alone fixes its batch's shape, so its arithmetic is the same whatever comes with it.
        """
        pieces = [_pieces(clip, MOST_TOKENS) for clip in clips]
        by_length = defaultdict(list)
        for piece in itertools.chain(*pieces):
            by_length[next(length for length in _LENGTHS if length >= token_count(len(piece)))].append(piece)
        encoded: dict[int, Tokens] = {}
        for length, group in by_length.items():
            size = max(1, (320 if jax.default_backend() == "cpu" else 4096) // length)
            for start in range(0, len(group), size):
                batch = group[start : start + size]
                outputs = self._encode_batch(batch + batch[:1] * (size - len(batch)), length)
                encoded |= {
                    id(piece): rows[: token_count(len(piece))] for piece, rows in zip(batch, outputs, strict=False)
                }
        return [np.concatenate([encoded[id(piece)] for piece in parts]) for parts in pieces]

    def _encode_batch(self, pieces: list[np.ndarray], length: int) -> Float[np.ndarray, "batch tokens blocks width"]:
        with self._lock:
            stem, blocks = self._params
        audio, samples = np.stack([padded(piece, length) for piece in pieces]), np.array(list(map(len, pieces)))
        (x, valid), outputs = compiled(_stem)(stem, audio, samples), []
        for params in blocks:  # one program serves every block
            x, normalised = compiled(_block, static_argnames="heads")(params, x, valid, heads=self._weights.heads)
            outputs.append(normalised)
        return np.stack(jax.device_get(outputs[self._first - 1 :]), axis=2)

    def utterances(self, segments: Segments) -> FeatureSet:
        """Each block's mean over the clip and over each segment: `[1 + segments, blocks, width]`."""

        def pool(pieces: Iterable[Tokens], tokens: int, samples: int) -> np.ndarray:
            spans = np.round(np.array(segments.spans(samples)) * tokens / samples).astype(int)
            sums, counts = np.zeros((len(spans), self.blocks, self.width), np.float32), np.diff(spans)[:, :, None]
            for piece in pieces:
                sums += [piece[start:stop].sum(axis=0) for start, stop in spans]
                spans = np.maximum(spans - len(piece), 0)
            return sums / counts.astype(np.float32)

        def pool_long(clip: np.ndarray) -> np.ndarray:
            """A piece at a time, as the tokens of a long clip are ten times the size of its audio."""
            pieces = _pieces(clip, MOST_TOKENS)
            tokens = sum(token_count(len(piece)) for piece in pieces)
            return pool((self.encode([piece])[0] for piece in pieces), tokens, len(clip))

        def compute(clips: list[np.ndarray]) -> list[np.ndarray]:
            short = {i: clip for i, clip in enumerate(clips) if len(clip) <= MOST_TOKENS * TOKEN_SAMPLES}
            encoded = dict(zip(short, self.encode(list(short.values())), strict=True))
            return [
                pool([encoded[i]], len(encoded[i]), len(clip)) if i in short else pool_long(clip)
                for i, clip in enumerate(clips)
            ]

        settings, values = self._settings | {"segments": segments}, (1 + segments.parts) * self.blocks * self.width
        return FeatureSet(self.name, settings, compute, batched=True, values=lambda _: values, longest=_LONGEST_CLIP)

    def frames(self) -> FeatureSet:
        """The mean over the blocks and over each 100 ms: `[frames, width]`."""

        def pool(chunk: np.ndarray) -> np.ndarray:
            tokens = self.encode([np.pad(chunk, (0, -len(chunk) % FRAME_SAMPLES))])[0]
            return tokens.reshape(-1, FRAME_SAMPLES // TOKEN_SAMPLES * self.blocks, tokens.shape[-1]).mean(axis=1)

        def compute(clips: list[np.ndarray]) -> list[np.ndarray]:
            return [np.concatenate(list(map(pool, _pieces(clip, _CHUNK_TOKENS)))) for clip in clips]

        settings = self._settings | {"frames": True}
        return FeatureSet(self.name, settings, compute, values=lambda seconds: self.width * seconds / FRAME_SECONDS)

    def window(self) -> FeatureSet:
        """A short clip's mean over the lower blocks, then over the upper: `[2 * width]`. One mean loses valence."""
        halves = min(2, self.blocks)

        def pool(clip: np.ndarray) -> np.ndarray:
            means = self._encode_batch([clip], token_count(len(clip)))[0].mean(axis=0)  # a live feed fills no batch
            return np.concatenate([half.mean(axis=0) for half in np.array_split(means, halves)])

        settings, width = self._settings | {"window": True}, halves * self.width
        return FeatureSet(self.name, settings, lambda clips: list(map(pool, clips)), values=lambda _: width)

    @property
    def _settings(self) -> dict[str, Any]:
        backend = jax.default_backend(), jax.local_devices()[0].device_kind  # each rounds in its own way
        types = [jnp.dtype(dtype).name for dtype in (self._dtype, product_type(self._dtype))]
        precision = *types, jax.config.jax_default_matmul_precision
        return {"weights": self._weights.digest, "precision": precision, "jax": version("jaxlib"), "backend": backend}


def _pieces(clip: np.ndarray, longest: int) -> list[np.ndarray]:
    """Cuts at whole frames, so that tokens and frames keep their times."""
    frames = -(-len(clip) // FRAME_SAMPLES)
    count = -(-frames * FRAME_SAMPLES // (longest * TOKEN_SAMPLES))
    return np.split(clip, np.arange(1, count) * frames // count * FRAME_SAMPLES)
