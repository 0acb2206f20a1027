"""Whisper's log-mel front end and encoder (Radford et al., 2022), for clips that are not padded to 30 s."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from common.io.audio import RATE

HOP, WINDOW = 160, 400  # samples
TOKEN_SAMPLES = 2 * HOP
MOST_TOKENS = 1500

Heads = Float[Array, "batch heads tokens width"]


def mel_filters(bands: int) -> Float[np.ndarray, "frequencies bands"]:
    """Triangles of equal area on Slaney's scale, which is linear below 1 kHz (15 mel) and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = [np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)]
    return np.stack(triangles, axis=1).astype(np.float32)


def padded(samples: Float[np.ndarray, " samples"], tokens: int) -> Float[np.ndarray, " padded"]:
    """A clip as `log_mel` takes it: mirrored at both ends, then filled out to `tokens` tokens."""
    mirrored = np.pad(samples, WINDOW // 2, mode="reflect")
    size = (2 * tokens + 2) * HOP
    return np.pad(mirrored[:size], (0, max(0, size - len(mirrored))))


def log_mel(
    audio: Float[Array, "batch padded"], valid: Bool[Array, "batch frames"], bands: int
) -> Float[Array, "batch frames bands"]:
    """`(max(L, max L - 8) + 4) / 4`, where `L` is log10 of the mel power. Frames past a clip's end are 0."""
    hops = audio.reshape(len(audio), -1, HOP)
    frames = jnp.concatenate([hops[:, :-2], hops[:, 1:-1], hops[:, 2:, : WINDOW - 2 * HOP]], axis=-1)
    basis = np.fft.rfft(np.diag(np.hanning(WINDOW + 1)[:-1]))  # a product is faster than XLA's FFT at this size
    power = sum(
        jnp.matmul(frames, part.astype(np.float32), precision="highest") ** 2 for part in (basis.real, basis.imag)
    )
    logs = jnp.log10(jnp.maximum(jnp.matmul(power, mel_filters(bands), precision="highest"), 1e-10))
    loudest = jnp.where(valid[..., None], logs, -10).max(axis=(1, 2), keepdims=True)
    return jnp.where(valid[..., None], (jnp.maximum(logs, loudest - 8) + 4) / 4, 0)


class Affine(nn.Module):
    """A dense layer that multiplies in its kernel's precision and adds up in float32."""

    def __call__(self, x: Array) -> Array:
        kernel, bias = (self.variables["params"][name] for name in ("kernel", "bias"))
        kernel = kernel.reshape(-1, kernel.shape[-1])
        rows = x.reshape(-1, len(kernel)).astype(kernel.dtype)
        product = jnp.matmul(rows, kernel, preferred_element_type=jnp.float32) + bias[None]
        return product.reshape(*x.shape[:-1], -1)


def _convolved(layer: Affine, x: Float[Array, "batch time width"], stride: int) -> Array:
    """A convolution of three taps, then GELU."""
    wide, length = jnp.pad(x, ((0, 0), (1, 1), (0, 0))), x.shape[1]
    return _gelu(layer(jnp.concatenate([wide[:, tap : tap + length : stride] for tap in range(3)], axis=-1)))


def _gelu(x: Array) -> Array:
    return x * (1 + jax.lax.erf(x / np.sqrt(np.float32(2)))) / 2


def _attention(q: Heads, k: Heads, v: Heads, valid: Bool[Array, "batch tokens"]) -> Heads:
    """`softmax(q k^T / sqrt(width)) v`. A CPU takes the heads in turn, as one head's logits stay in its cache."""

    def head(inputs: tuple[Array, ...]) -> Array:
        q, k, v, mask = inputs
        return jax.nn.softmax((q / q.shape[-1] ** 0.5) @ k.T + mask[None]) @ v

    masks = jnp.where(valid, 0, -1e30).repeat(q.shape[1], axis=0)
    heads = *(jax.lax.collapse(a, 0, 2) for a in (q, k, v)), masks
    return (jax.lax.map(head, heads) if jax.default_backend() == "cpu" else jax.vmap(head)(heads)).reshape(q.shape)


class Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: Float[Array, "batch tokens width"], valid: Bool[Array, "batch tokens"]) -> Array:
        normed = nn.LayerNorm(1e-5, name="self_attn_layer_norm")(x)
        q, k, v = (
            Affine(name=name)(normed).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
            for name in ("q_proj", "k_proj", "v_proj")
        )
        x += Affine(name="out_proj")(_attention(q, k, v, valid).swapaxes(1, 2).reshape(x.shape))
        hidden = _gelu(Affine(name="fc1")(nn.LayerNorm(1e-5, name="final_layer_norm")(x)))
        return x + Affine(name="fc2")(hidden)


class Stem(nn.Module):
    """From audio to the first block's input, at 50 tokens a second, and the mask of each clip's own tokens."""

    @nn.compact
    def __call__(
        self, audio: Float[Array, "batch padded"], samples: Int[Array, " batch"]
    ) -> tuple[Float[Array, "batch tokens width"], Bool[Array, "batch tokens"]]:
        params = self.variables["params"]
        valid = jnp.arange(audio.shape[1] // HOP - 2)[None] < samples[:, None] // HOP
        x = _convolved(Affine(name="conv1"), log_mel(audio, valid, params["conv1"]["kernel"].shape[1]), stride=1)
        x = _convolved(Affine(name="conv2"), jnp.where(valid[..., None], x, 0), stride=2)
        return x + params["positions"][None, : x.shape[1]], valid[:, ::2]


def token_count(samples: int) -> int:
    return (samples // HOP + 1) // 2
