"""The convolutional extractor with square kernels: its definition, and an equal form that is fast on a CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from msda.nn import blocks
from msda.nn.blocks import Channels
from msda.nn.extractors import MOMENTUM, ROWS, max_pooled

_NARROWEST = 12  # what unpadded kernels of 10 and 3 need

Image = Float[Array, "batch rows columns"]
Pooled = Float[Array, "batch channels"]


class Norm(nn.Module):
    """Batch norm, from the batch's mean and mean square to the `gain` and `offset` of `gain * x + offset`."""

    channels: int

    def setup(self) -> None:
        self.scale = self.param("scale", nn.initializers.ones, self.channels)
        self.bias = self.param("bias", nn.initializers.zeros, self.channels)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, self.channels)
        self.var = self.variable("batch_stats", "var", jnp.ones, self.channels)

    def __call__(self, mean: Channels, square: Channels, train: bool) -> tuple[Channels, Channels]:
        mean, var = (mean, jnp.maximum(square - mean**2, 0)) if train else (self.mean.value, self.var.value)
        if train and not self.is_initializing():
            self.mean.value = MOMENTUM * self.mean.value + (1 - MOMENTUM) * mean
            self.var.value = MOMENTUM * self.var.value + (1 - MOMENTUM) * var
        gain = self.scale * jax.lax.rsqrt(var + 1e-5)
        return gain, self.bias - gain * mean


class ConvExtractor(nn.Module):
    """Each vector folded into 14 rows, two unpadded convolutions with batch norm and ReLU, a global max pool, dropout.

    The convolutions have no bias, which batch norm would remove.
    """

    channels: int
    dropout: float
    first_kernel: int
    precision: str = "float32"

    def setup(self) -> None:
        shapes, init = (
            [(self.first_kernel, self.first_kernel, 1), (3, 3, self.channels)],
            nn.initializers.lecun_normal(),
        )
        self.kernels = [self.param(f"kernel_{i}", init, (*shape, self.channels)) for i, shape in enumerate(shapes)]
        self.norm, self.drop = [Norm(self.channels), Norm(self.channels)], nn.Dropout(self.dropout)

    def __call__(self, x: Float[Array, "batch vectors features"], train: bool) -> Pooled:
        columns = max(-(-x.shape[-1] // ROWS), _NARROWEST)
        image = jnp.pad(x, ((0, 0), (0, 0), (0, ROWS * columns - x.shape[-1]))).reshape(len(x), -1, columns)
        pool = self.in_blocks if jax.default_backend() == "cpu" else self.plain
        return self.drop(pool(image, train), deterministic=not train)

    def plain(self, image: Image, train: bool) -> Pooled:
        """The definition, which accelerators run."""
        x, layout = image[..., None], ("NHWC", "HWIO", "NHWC")
        for kernel, norm in zip(self.kernels, self.norm, strict=True):
            x, kernel = x.astype(self.precision), kernel.astype(self.precision)
            x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=layout, precision="highest")
            x = x.astype(jnp.float32)
            gain, offset = norm(x.mean(axis=(0, 1, 2)), (x * x).mean(axis=(0, 1, 2)), train)
            x = nn.relu(x * gain[None, None, None] + offset[None, None, None])
        return max_pooled(jax.lax.collapse(x, 1, 3))

    def in_blocks(self, image: Image, train: bool) -> Pooled:
        """The same, with no pass over an image for batch norm's map.

        The first map is known before convolving, and goes into the kernel. The second comes after the pool: with the
        sign of its scale moved into the kernel, it and ReLU keep the pixels' order.
        """
        kernel, (patches, grid) = blocks.placed(self.kernels[0]), blocks.patches_of(image, self.first_kernel)
        gain, offset = self.norm[0](*blocks.moments_from_patches(kernel, patches, grid), train)
        x = blocks.convolve_patches(kernel * gain[None, :, None], patches, self.precision)
        x, sign = nn.relu(x + offset[None, :, None, None]), jnp.where(self.norm[1].scale < 0, -1.0, 1.0)
        x, grid = blocks.convolve_3x3(self.kernels[1] * sign[None, None, None], x, grid)
        mean, square = blocks.moments(x, grid)
        gain, offset = self.norm[1](sign * mean, square, train)
        return nn.relu(blocks.peaks(x, grid) * (sign * gain)[None] + offset[None])
