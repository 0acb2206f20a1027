"""Chooses the settings that were left open, on recordings held out of the training set."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from common.errors import UserError
from common.training.checkpoints import Checkpoints
from skipemo.corpora.recording import Corpus, Recording
from skipemo.evaluation.baseline import WIDEST, linear_weights
from skipemo.evaluation.scoring import pooled_ccc
from skipemo.evaluation.settings import SearchSettings
from skipemo.inputs.centring import Centring, fit_centring
from skipemo.inputs.frontend import Frontend, View
from skipemo.nn.regressor import Regressor
from skipemo.training.members import Start, train_members
from skipemo.training.model import frame_predictions
from skipemo.training.settings import TrainingSettings
from skipemo.training.trainer import StepInfo

FOLDS = 4
STOPS = (6, 10, 15, 22, 30, 40)  # epochs
# The first of each is the starting point. All are in seconds.
_WINDOWS = (0.5, 0.2, 1.0)
_DELAYS = (-2.0, -1.0, 0.0, 2.0)
_PATIENCE = 8  # epochs
_DIVERGED = -np.inf
# Of held-out CCC:
_WORTH_A_CHANGE = 0.005
_LEARNED = 0.2  # below this, a fall or a lead may be noise before a slow start
_LINEAR_SHARES = (-0.1, 0.05), (0.0, 0.75)  # the linear path's leads over the cell, and its shares at those leads
TRIALS_NOTE = (
    f"Settings were tried in the order shown, by {FOLDS}-fold cross-validation over the training recordings. A change "
    f"was kept if it added {_WORTH_A_CHANGE} of CCC. A trial that was past its peak or behind the best ended early. "
    "linear_ccc is the linear path's own score, whose lead over the cell sets its share of the prediction."
)

Curve = Mapping[int, float]  # held-out CCC by epoch


class Choice(NamedTuple):
    view: View
    epochs: int
    trials: pd.DataFrame  # empty if nothing was open
    room: int = 0  # with which the final training uses the trials' compiled program
    linear: float = 0.0  # the linear path's share


class Fold(NamedTuple):
    start: Start
    held_out: Sequence[Recording]
    centring: Centring | None  # fitted without them


def open_values(given: SearchSettings, corpus: Corpus) -> dict[str, list[dict[str, Any]]]:
    """For each part of the `View`, the values to try. A setting that was given has one."""
    longest, period = max(len(recording.times) for recording in corpus.train), corpus.clock.period

    def frames(seconds: Sequence[float]) -> list[int]:
        counts = [round(value / period) for value in seconds]
        return [count for count in counts if abs(count) <= longest / 4] or [0]

    windows = [given.window] if given.window else [max(1, count) for count in frames(_WINDOWS)]
    if given.context == "original":
        windows = [1]
    delays = frames(_DELAYS) if given.delay is None else [round(given.delay / period)]
    if abs(delays[0]) >= longest:
        raise UserError(f"--delay={given.delay} s is longer than every training recording. Shorten it.")
    return {
        "window": [
            {"window": window, "context": given.context or ("context3" if window > 1 else "original")}
            for window in dict.fromkeys(windows)
        ],
        "centre": [{"centre": value} for value in ((True, False) if given.centre is None else (given.centre,))],
        "delay": [{"delay": delay} for delay in dict.fromkeys(delays)],
    }


def trial_epochs(given: SearchSettings, corpus: Corpus) -> int:
    """The most epochs that `search` will train for, in all."""
    trials = 1 + sum(len(values) - 1 for values in open_values(given, corpus).values())
    return 0 if trials == 1 and given.epochs else trials * FOLDS * _stops(given)[-1]


def search(
    given: SearchSettings,
    training: TrainingSettings,
    model: Regressor,
    frontend: Frontend,
    corpus: Corpus,
    advance: Callable[[int], None] = lambda _: None,
    checkpoints: Checkpoints | None = None,
) -> Choice:
    """Varies one part of the view at a time, keeping a change that raises the cross-validated CCC."""
    options = open_values(given, corpus)
    best = View(**{name: value for values in options.values() for name, value in values[0].items()})
    if given.epochs and not trial_epochs(given, corpus):
        return Choice(best, given.epochs, pd.DataFrame(), linear=given.linear or 0.0)
    pieces = _at_least(FOLDS, corpus.train)
    folds = cache(partial(make_folds, frontend, pieces, training.seed))
    shortest_window = max(min(value["window"] for value in options["window"]), frontend.hop)
    room = sum(len(piece.times) // shortest_window + 1 for piece in pieces)

    def trial(view: View, rival: Curve) -> Curve:
        def run() -> Curve:
            viewed, own = frontend._replace(view=view), folds(view.centre)
            return _cross_validate(training, model, viewed, pieces, own, _stops(given), room, rival, advance)

        return dict((checkpoints or Checkpoints()).once(str(view), lambda _: list(run().items())))

    scores = {best: trial(best, {})}
    for values in options.values():
        for view in [best._replace(**value) for value in values[1:]]:
            scores[view] = trial(view, scores[best])
            if max(scores[view].values()) > max(scores[best].values()) + _WORTH_A_CHANGE:
                best = view
    stop = {view: max(by_epoch, key=by_epoch.__getitem__) for view, by_epoch in scores.items()}
    trials = pd.DataFrame(
        view._asdict()
        | {
            "delay": view.delay * corpus.clock.period,
            "epochs": stop[view],
            "held_out_ccc": scores[view][stop[view]] if scores[view][stop[view]] > _DIVERGED else np.nan,
            "chosen": view == best,
        }
        for view in scores
    )
    linear = given.linear
    if linear is None and frontend.components <= WIDEST:
        score = _cross_validate_linear(frontend._replace(view=best), pieces, folds(best.centre))
        trials["linear_ccc"] = np.where(trials["chosen"], score, np.nan)
        linear = round(float(np.interp(np.nan_to_num(score) - scores[best][stop[best]], *_LINEAR_SHARES)), 2)
    return Choice(best, given.epochs or stop[best], trials, room, linear or 0.0)


def _stops(given: SearchSettings) -> tuple[int, ...]:
    return (min(given.epochs, STOPS[-1]),) if given.epochs else STOPS


def is_settled(curve: Curve, rival: Curve) -> bool:
    """More epochs are unlikely to help: it is well past its peak, or behind where the rival was by now."""
    now, peak = max(curve), max(curve, key=curve.__getitem__)
    rivals_best = max((score for epoch, score in rival.items() if epoch <= now), default=_DIVERGED)
    past_its_peak = now - peak >= _PATIENCE and curve[peak] > _LEARNED
    return past_its_peak or (len(curve) > 1 and rivals_best > max(curve[peak], _LEARNED))


class _Settled(Exception):
    """Ends a trial's training from inside its watcher."""


def make_folds(frontend: Frontend, recordings: Sequence[Recording], seed: int, centre: bool) -> list[Fold]:
    """With `centre`, each fold has a probe of its own, so no recording's labels decide how it is centred when scored.

    The folds still share one copy of the inputs, fully centred. Each puts back what its probe would have left.
    With a running mean that is no constant, so live folds learn from the inputs fully centred.
    """
    frames, period = [frontend.frames(r.features) for r in recordings if centre], frontend.period
    labels, folds = [r.frame_labels(period) for r in recordings], []
    for fold in range(FOLDS):
        allowed, centring, shifts = np.arange(len(recordings)) % FOLDS != fold, None, None
        if centre:
            centring = fit_centring(list(compress(frames, allowed)), list(compress(labels, allowed)), period)
        if centring and not frontend.live:
            shifts = np.array([(1 - centring.strength(x, period)) * x.mean(axis=0) for x in frames], np.float32)
        folds.append(Fold(Start(seed + fold, allowed, shifts), recordings[fold::FOLDS], centring))
    return folds


def _cross_validate(
    training: TrainingSettings,
    model: Regressor,
    frontend: Frontend,
    recordings: Sequence[Recording],
    folds: Sequence[Fold],
    stops: Sequence[int],
    room: int,
    rival: Curve,
    advance: Callable[[int], None],
) -> Curve:
    """At each stop, the CCC over all recordings, each predicted by a model that did not learn from it."""
    everything = [recording for fold in folds for recording in fold.held_out]
    predictors = [
        frame_predictions(model, frontend._replace(centring=fold.centring), fold.held_out, training.update_rate)
        for fold in folds
    ]
    predictions: dict[int, dict[int, list]] = defaultdict(dict)
    curve, done = dict[int, float](), [0] * FOLDS

    def watch(fold: int, epoch: int, news: tuple[StepInfo, Any]) -> dict[str, float]:
        advance(1)
        done[fold] = epoch
        if epoch in stops:
            predictions[epoch][fold] = predictors[fold](news[1], folds[fold].start.seed)
        if len(predictions[epoch]) == FOLDS:
            curve[epoch] = pooled_ccc(everything, [values for i in range(FOLDS) for values in predictions[epoch][i]])
            if is_settled(curve, rival):
                raise _Settled
        return {}

    starts, shared = [fold.start for fold in folds], frontend._replace(centring=Centring(None))
    with suppress(_Settled):
        train_members(training, model, shared, recordings, starts, stops[-1], watch, room=room)
    advance(FOLDS * stops[-1] - sum(done))
    return curve or {stops[0]: _DIVERGED}


def _cross_validate_linear(frontend: Frontend, recordings: Sequence[Recording], folds: Sequence[Fold]) -> float:
    """The held-out CCC of the linear path alone."""
    predictions = []
    for fold in folds:
        own = frontend._replace(centring=fold.centring)
        weights = linear_weights(own, list(compress(recordings, fold.start.allowed)))
        predictions += [
            own.to_frames(own.recent(own.frames(r.features) @ weights), len(r.times)) for r in fold.held_out
        ]
    return pooled_ccc([recording for fold in folds for recording in fold.held_out], predictions)


def _at_least(count: int, recordings: Sequence[Recording]) -> list[Recording]:
    """With fewer recordings than folds, the longest are halved."""
    pieces = list(recordings)
    while len(pieces) < count:
        pieces.sort(key=lambda piece: len(piece.times))
        pieces += pieces.pop().halves()
    return pieces
