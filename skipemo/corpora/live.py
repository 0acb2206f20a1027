"""Audio as it arrives, as the frames that a file of it would give. A frame costs nothing until it is asked for."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
from jaxtyping import Float

from common.features.feature_set import FeatureSet
from common.features.spans import FRAME_SAMPLES, FRAME_SECONDS
from common.features.windows import WINDOW_SAMPLES, window_before, window_end
from common.io.audio import Samples
from skipemo.corpora.clock import frames_of, times_of
from skipemo.corpora.recording import Clock

Due = tuple[float, Callable[[], Float[np.ndarray, " features"]]]  # a frame's time, and what computes its features


class LiveFrames:
    """`on_clock` over `sliding(of_window)`, holding only the audio that a later frame may need."""

    def __init__(self, of_window: FeatureSet, clock: Clock):
        self._of_window, self._clock = of_window, clock
        self._held, self._heard = np.empty(0, np.float32), 0  # `_held` ends at sample `_heard`
        self._rows = deque[int]()  # tenths of a second that have begun, from the last that a frame has used
        self._next = self._frame_of(0)
        self._window = lru_cache(maxsize=1)(self._encode)

    def feed(self, samples: Samples, last: bool = False) -> Iterator[Due]:
        """The frames that these 16 kHz samples complete. Compute a frame's features, if at all, before the next."""
        keep = self._heard - window_end(self._rows[0] if self._rows else 0) + WINDOW_SAMPLES
        self._held, self._heard = np.concatenate([self._held[-keep:], samples]), self._heard + len(samples)
        begun = -(-self._heard // FRAME_SAMPLES)
        self._rows.extend(range(self._rows[-1] + 1 if self._rows else 0, begun))
        # A frame that the next tenth also falls in has to wait for it.
        while begun and self._next <= self._frame_of(begun - 1) and (last or self._next < self._frame_of(begun)):
            rows = [self._rows.popleft()]
            while self._rows and self._frame_of(self._rows[0]) <= self._next:
                rows.append(self._rows.popleft())
            self._rows.appendleft(rows[-1])
            own = [row for row in rows if self._frame_of(row) == self._next] or rows[-1:]
            yield float(times_of(np.array(self._next), self._clock)), partial(self._mean, own)
            self._next += 1

    def _frame_of(self, row: int) -> int:
        return int(frames_of(np.array(row * FRAME_SECONDS), FRAME_SECONDS, self._clock))

    def _mean(self, rows: list[int]) -> Float[np.ndarray, " features"]:
        return np.mean([self._window(window_end(row)) for row in rows], axis=0, dtype=np.float64).astype(np.float32)

    def _encode(self, end: int) -> Float[np.ndarray, " features"]:
        return self._of_window.compute([window_before(self._held, end - self._heard + len(self._held))])[0]
