"""The multi-scale discrepancy adversarial network (the paper's Figure 1)."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from msda.extractors import ConvExtractor, DenseExtractor, LocalExtractor, normalised_relu
from msda.reversal import reverse_gradient

SCALES = ("global", "local", "hybrid")


class Outputs(NamedTuple):
    emotion: Float[Array, "batch classes"]  # logits
    domain: dict[str, Float[Array, "batch 2"]]  # logits of source and target, by time scale
    encodings: dict[str, Float[Array, "batch _"]]
    attention: Float[Array, "batch segments"]


class Head(nn.Module):
    """Three dense layers: the classifier, and each discriminator."""

    outputs: int

    @nn.compact
    def __call__(self, x: Float[Array, "batch width"], train: bool) -> Float[Array, "batch outputs"]:
        for width in (128, 64):
            x = normalised_relu(nn.Dense(width)(x), train)
        return nn.Dense(self.outputs)(x)


class MSDA(nn.Module):
    """Three extractors, a discriminator behind a gradient reversal on each, and a classifier on the hybrid one.

    The defaults are the paper's. As there, the global extractor feeds only its own discriminator.

    Attributes:
        extractor: "conv", or "dense" for the global and hybrid extractors.
        local_units: Bi-LSTM units a direction; 0 for as many as there are features.
    """

    classes: int = 4
    extractor: str = "conv"
    channels: int = 128
    local_units: int = 0
    dropout: float = 0.5

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch 1+segments features"], scale: Float[ArrayLike, ""] = 0.0, train: bool = False
    ) -> Outputs:
        """`x[:, 0]` describes the utterance and the rest its segments. `scale` is lambda."""
        utterance, features = x[:, 0], x.shape[-1]
        local, attention = LocalExtractor(self.local_units or features, name="local")(x[:, 1:])
        if self.extractor == "conv":
            stackable = local if local.shape[-1] == features else nn.Dense(features, name="widen")(local)
            hybrid = jnp.stack([utterance, stackable], axis=1)
        else:
            hybrid = jnp.concatenate([utterance, local], axis=-1)[:, None]
        encodings = {
            "global": self._extractor("global", first_kernel=5)(utterance[:, None], train),
            "local": local,
            "hybrid": self._extractor("hybrid", first_kernel=10)(hybrid, train),
        }
        domain = {
            name: Head(2, name=f"{name}_discriminator")(reverse_gradient(encodings[name], scale), train)
            for name in SCALES
        }
        return Outputs(Head(self.classes, name="classifier")(encodings["hybrid"], train), domain, encodings, attention)

    def _extractor(self, name: str, first_kernel: int) -> nn.Module:
        if self.extractor == "conv":
            return ConvExtractor(self.channels, self.dropout, first_kernel, name=name)
        return DenseExtractor(self.channels, self.dropout, name=name)
