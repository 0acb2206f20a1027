"""Prediction as frames or audio arrive, for a live feed."""

from collections import deque
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from common.errors import UserError
from common.features import window_feature_set
from common.features.feature_set import FeatureSet
from common.io.audio import Resampler, checked_rate, live_mono
from common.numerics.compiling import compiled
from skipemo.corpora.live import Due, LiveFrames
from skipemo.nn.gate import Gate, gate_logit, wait_for_update
from skipemo.nn.regressor import Regressor
from skipemo.nn.rnn import first_carry
from skipemo.tracker import Tracker
from skipemo.training.model import Past, plan_of, run_step

_LONGEST_SKIP = 10_000  # a gate that has shut for good is asked again after this many steps


class Estimate(NamedTuple):
    values: Float[np.ndarray, " targets"]
    skip: int  # how many of the next frames are not needed


class Rows(NamedTuple):
    """As `predict` writes them."""

    times: Float[np.ndarray, " rows"]
    values: Float[np.ndarray, "rows targets"]
    updated: Float[np.ndarray, " rows"]  # the share of the seeds whose state the row's step updated

    @classmethod
    def joined(cls, parts: Iterable[Rows]) -> Rows:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Stream:
    """Gives what `tracker.predict` gives for one recording, averaged over the seeds, as it arrives.

    `encoder` is `window_feature_set` of the run's features. Give it if they have moved, or to share it between streams.
    """

    def __init__(self, tracker: Tracker | str | Path, encoder: FeatureSet | None = None):
        self.tracker = tracker = tracker if isinstance(tracker, Tracker) else Tracker.load(tracker)
        if obstacles := _obstacles(tracker):
            raise UserError(f"This model cannot stream: {'; '.join(obstacles)}. Train with --preset=live.")
        frontend, self._encoder, self._resampler = tracker.frontend, encoder, Resampler()
        pasts = [(first_carry(own["rnn"]["initial_state"], batch=1), frontend.running) for own in tracker.params]
        self._params, self._past = (jax.tree.map(lambda *a: jnp.stack(a), *seeds) for seeds in (tracker.params, pasts))
        self._frame, self._skip, self._finished = 0, 0, False
        self._recent = deque[np.ndarray](maxlen=frontend.view.delay + 1)
        self._reads_all = tracker.model.reads_input or frontend.pool > 1 or bool(frontend.linear)
        self._pooled = deque[np.ndarray](maxlen=frontend.pool)
        self._for_linear = deque[np.ndarray](maxlen=frontend.recent_steps)
        self._held = np.zeros((len(tracker.params), len(tracker.targets)))  # the linear path's guess, for each seed
        self._plans = np.empty(0, bool)

    def feed(self, frame: Float[ArrayLike, " features"] | None) -> Estimate:
        """Call this once for every frame, with its raw features. Pass None for a frame that is not needed."""
        frontend = self.tracker.frontend
        if frame is None and not self._skip:
            raise ValueError("This frame is needed. Pass None only for as many frames as the last estimate's skip.")
        features = frontend.scaler.mean if frame is None else np.asarray(frame)
        if features.shape != frontend.scaler.mean.shape:
            raise ValueError(f"A frame must have shape {frontend.scaler.mean.shape}, not {features.shape}.")
        if self._frame % frontend.hop == 0:
            self._values, self._updated, steps = self._step(frontend.frames(features[None]))
            self._skip = frontend.hop * (1 + steps)
        self._frame, self._skip = self._frame + 1, self._skip - 1
        self._recent.append(self._values)
        return Estimate(self._recent[0], self._skip)

    def feed_audio(self, samples: ArrayLike, rate: int) -> Rows:
        """Takes the next `[samples]` or `[samples, channels]`, however many, and returns the rows that are now due.

        The encoder runs only for the steps that update.
        """
        if self._finished:
            raise UserError("This stream is finished. Make a new Stream for another recording.")
        return self._rows(self._audio.feed(self._resampler.feed(live_mono(np.asarray(samples)), checked_rate(rate))))

    def finish(self) -> Rows:
        """Ends the audio. Returns any rows that were waiting for more, such as those that resampling holds back."""
        self._finished = True
        return self._rows(self._audio.feed(self._resampler.flush(), last=True))

    @cached_property
    def _audio(self) -> LiveFrames:
        if not self.tracker.follows_audio:
            raise UserError("This model cannot follow audio. Train it on audio files alone, with --preset=live.")
        encoder = self._encoder or self.tracker.feature_set(window_feature_set)
        return LiveFrames(encoder.checked_against(self.tracker.record["pretrained_weights"]), self.tracker.clock)

    def _rows(self, frames: Iterable[Due]) -> Rows:
        times, values, updated = [], [], []
        for time, features in frames:
            values.append(self.feed(None if self._skip else features()).values)
            times.append(time)
            updated.append(self._updated)
        table = np.array(values, np.float32).reshape(-1, len(self.tracker.targets))
        return Rows(np.array(times, float), table, np.array(updated, np.float32))

    def _step(self, x: Float[np.ndarray, "1 width"]) -> tuple[Float[np.ndarray, " targets"], float, int]:
        """The prediction, the share of the seeds that updated, and how many of the next steps none of them needs."""
        tracker, frontend = self.tracker, self.tracker.frontend
        plan = self._plan(tracker.model.control, self._frame // frontend.hop) if tracker.model.control else None
        self._pooled.append(x)
        run = compiled(_step_seeds, static_argnums=0)
        self._past, news = run(tracker.model, self._params, self._past, np.mean(self._pooled, axis=0)[0], plan)
        values, updated, skips = jax.device_get(news)
        if frontend.linear:
            self._for_linear.append(x @ frontend.linear.weights)
            self._held[updated > 0] = np.mean(self._for_linear, axis=0)
            values = frontend.linear.mixed(values, self._held)
        return frontend.rated(values).mean(axis=0), updated.mean(), 0 if self._reads_all else int(skips.min())

    def _plan(self, control: str, step: int) -> Bool[np.ndarray, "seeds 1 2"]:
        """A control's updates at this step and the next."""
        if self._plans.shape[-1] < step + 2:
            rate = self.tracker.settings.update_rate or 1
            self._plans = np.stack([plan_of(control, rate, seed, 2 * (step + 2)) for seed in self.tracker.seeds])
        return self._plans[..., step : step + 2]


def _obstacles(tracker: Tracker) -> list[str]:
    saved, view, live = tracker.record["settings"], tracker.frontend.view, tracker.frontend.live
    reasons = {
        f"--context={view.context} reads later frames": view.context != "original" and view.window > 1,
        "--centre needs the whole recording": view.centre and not live,
        f"--delay={view.delay * tracker.clock.period:g} looks ahead": view.delay < 0,
        f"--features={saved.get('features')} hears later audio": tracker.record["pretrained_weights"] and not live,
        f"--cell={saved['cell']} is not built in": not isinstance(tracker.model.rnn.cell, str),
    }
    return [reason for reason, applies in reasons.items() if applies]


def _step_seeds(
    model: Regressor, params: Any, past: Past, x: Float[Array, " width"], plan: Bool[Array, "seeds 1 2"] | None
) -> tuple[Past, tuple[Float[Array, "seeds targets"], Float[Array, " seeds"], Int[Array, " seeds"]]]:
    def one(params: Any, past: Past, plan: Array | None) -> tuple[Past, tuple[Array, Array, Array]]:
        past, (values, updated) = run_step(model, params, past, x, None if plan is None else plan[:, :1])
        skip = jnp.int32(0 if plan is None else ~plan[0, 1])
        if model.rnn.skip and not model.reads_input:
            state, p = jax.tree.map(lambda a: a[0], past[0])
            logit = gate_logit(Gate(params["rnn"]["gate_kernel"][:, 0], params["rnn"]["gate_bias"]), state)
            _, skip = wait_for_update(p, lambda _: logit, skip, _LONGEST_SKIP)
        return past, (values, updated, skip)

    return jax.vmap(one)(params, past, plan)
