"""Features that never look ahead: each comes from a short window of the past, and from nothing else."""

import numpy as np

from common.features.feature_set import FeatureSet
from common.features.spans import FRAME_SAMPLES, FRAME_SECONDS
from common.io.audio import Samples

WINDOW_SAMPLES = 15 * FRAME_SAMPLES
HOP_FRAMES = 5  # of 100 ms, which share a window


def window_end(frame: int) -> int:
    """The sample before which a frame's window ends. It is never later than the frame's start."""
    return frame // HOP_FRAMES * HOP_FRAMES * FRAME_SAMPLES


def window_before(samples: Samples, end: int) -> Samples:
    """Silence stands for the time before the first sample."""
    return np.pad(samples[max(end - WINDOW_SAMPLES, 0) : end], (max(WINDOW_SAMPLES - end, 0), 0))


def sliding(of_window: FeatureSet) -> FeatureSet:
    """From the features of one window, `[features]`, to those of every 100 ms, `[frames, features]`."""

    def compute(clip: Samples) -> np.ndarray:
        frames = range(-(-len(clip) // FRAME_SAMPLES))
        rows = [of_window.compute([window_before(clip, window_end(frame))])[0] for frame in frames[::HOP_FRAMES]]
        return np.repeat(rows, HOP_FRAMES, axis=0)[: len(frames)]

    return of_window._replace(
        compute=lambda clips: list(map(compute, clips)),
        values=lambda seconds: of_window.values(seconds) * seconds / FRAME_SECONDS,
    )
