import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm, rankdata
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import msda
from common.errors import UserError
from common.metrics import unweighted_accuracy
from common.numerics.ridge import LeastSquares
from msda import Clips, Recognizer, Task
from msda.corpora.clips import CLASSES
from msda.corpora.roster import Roster
from msda.corpora.synthetic import synthetic_pair
from msda.evaluation.pairs import clips_of, labels_of
from msda.methods.self_training import _gaussian
from msda.methods.settings import TEACHER_PARTS
from msda.methods.table import METHODS, FitSettings
from msda.methods.teacher.guessing import SOURCE_WEIGHT, _refitter
from msda.nn.wiring import NETWORKS
from msda.recognizer import Inputs, Scope

(SOURCE, LABELS), (TARGET, GOLD) = ((clips_of(c), labels_of(c, CLASSES)) for c in synthetic_pair())
KINDS = [method for method in METHODS if method == "msda" or method not in NETWORKS]  # the networks share their code


def fitted(task, **settings):
    roster = Roster("", [str(speaker) for speaker in range(task.target.speakers.max() + 1)])
    return Recognizer.fit(FitSettings(**settings), task, Scope(CLASSES, roster, Inputs("synthetic")))


def rows(clips, keep):
    return Clips(clips.features[keep], np.unique(clips.speakers[keep], return_inverse=True)[1])


def predict(target=TARGET, source=SOURCE, labels=LABELS, **settings):
    return fitted(Task(source, labels, target), **settings).by_seed(target)[0]


def ua(target=TARGET, gold=GOLD, **settings):
    return unweighted_accuracy(predict(target, **settings).argmax(axis=1), gold)


@pytest.mark.parametrize("classes", [2, 4])
def test_linear_is_scikit_learns_logistic_regression(classes):
    keep = (classes > LABELS) & (np.arange(240) % 7 > 0)
    x, z = (StandardScaler().fit_transform(np.float64(a)) for a in (SOURCE.utterances[keep], TARGET.utterances))
    expected = LogisticRegression(alpha=100, class_weight="balanced").fit(x, LABELS[keep]).predict_proba(z)
    np.testing.assert_allclose(predict(TARGET, rows(SOURCE, keep), LABELS[keep], method="linear"), expected, atol=1e-3)


def test_self_training_equals_ridge_on_ranks_refitted_six_times():
    def gaussian(clips):  # each synthetic speaker has 40 clips in a row
        return norm.ppf((rankdata(clips.utterances.reshape(6, 40, -1), axis=1) - 0.5) / 40).reshape(240, -1)

    source, target, y = gaussian(SOURCE), gaussian(TARGET), np.eye(4)[LABELS]
    ridge = Ridge(1000 * source.shape[1] / 768, fit_intercept=False)
    guesses = softmax(10 * ridge.fit(source, y - 0.25).predict(target), axis=1)
    for done in range(6):
        ridge.fit(np.r_[source, target], np.r_[y, guesses] - 0.25, np.repeat([1 - 0.8 * done / 6, 1], 240))
        guesses = softmax(10 * ridge.predict(target), axis=1)
    np.testing.assert_allclose(predict(method="self_training"), guesses, atol=1e-4)


def test_leave_one_out_scores_equal_refitting_without_the_clip():
    rng = np.random.default_rng(0)
    source, y, target, q = (rng.normal(size=shape) for shape in [(9, 5), (9, 2), (7, 5), (7, 2)])
    scores = _refitter(LeastSquares.of(source, y), target, ())(q)
    for i, others in enumerate(~np.eye(7, dtype=bool)):
        ridge = Ridge(1, fit_intercept=False)
        ridge.fit(np.r_[source, target[others]], np.r_[y, q[others]], np.repeat([SOURCE_WEIGHT, 1], [9, 6]))
        np.testing.assert_allclose(scores[i], ridge.predict(target[[i]])[0])


@pytest.mark.slow
def test_adapting_beats_the_baseline_on_synthetic_speakers():
    assert min(ua(method="mixture"), ua(method="msda")) > ua(method="linear") + 0.1


def test_speakers_who_show_one_emotion_each_keep_it():
    keep = TARGET.speakers % 4 == GOLD
    target = rows(TARGET, keep)
    assert ua(target, GOLD[keep]) > ua(target, GOLD[keep], without=("gate",)) + 0.15


@pytest.mark.parametrize("part", [part for part in TEACHER_PARTS if part not in ("gate", "ready_model")])
def test_each_ablation_changes_the_model(part):
    target, source = (Clips(clips.features.reshape(240, 6, 2, -1), np.full(240, -1)) for clips in (TARGET, SOURCE))
    assert np.abs(predict(target, source, without=(part,)) - predict(target, source)).max() > 1e-3


@pytest.mark.parametrize("method", KINDS)
def test_a_stored_model_predicts_each_clip_by_itself(method, tmp_path):
    model = fitted(Task(SOURCE, LABELS, TARGET), method=method, epochs=2)
    model.save(tmp_path)
    loaded, speakers = msda.load(tmp_path), np.where(np.arange(240) % 2, TARGET.speakers, None)
    together = model.probabilities(TARGET.features, speakers)
    for i in (0, 77, 239):
        np.testing.assert_allclose(loaded.probabilities(TARGET.features[[i]], speakers[[i]]), together[[i]], atol=1e-6)


@pytest.mark.parametrize("method", ["mixture", "self_training"])
def test_enrolment_helps_new_speakers_and_leaves_the_others(method):
    seen = TARGET.speakers < 3
    model, gains = fitted(Task(SOURCE, LABELS, rows(TARGET, seen)), method=method), []
    for speaker in (3, 4, 5):
        features, gold = TARGET.features[TARGET.speakers == speaker], GOLD[TARGET.speakers == speaker]
        enrolled = model.enrolled(features[:20], "3")
        before, after = model.probabilities(features[20:]), enrolled.probabilities(features[20:], np.full(20, 3))
        gains.append(np.mean(np.log(after[np.arange(20), gold[20:]] / before[np.arange(20), gold[20:]])))
        np.testing.assert_array_equal(enrolled.probabilities(features[20:]), before)
        np.testing.assert_array_equal(*(m.by_seed(rows(TARGET, seen)) for m in (model, enrolled)))
    assert np.mean(gains) > 0


@pytest.mark.parametrize("method", ["linear", "tca"])
def test_a_model_without_speakers_refuses_enrolment(method):
    with pytest.raises(UserError, match="enrol cannot help"):
        fitted(Task(SOURCE, LABELS, TARGET), method=method).enrolled(TARGET.features, "new")


@pytest.mark.parametrize("method", KINDS)
@pytest.mark.parametrize("speakers", [[0, 0], [0, 1], [-1, -1]])
def test_two_equal_clips_with_missing_features_give_finite_probabilities(method, speakers):
    features = TARGET.features[[0, 0]].copy()
    features[..., 3] = np.nan
    target = Clips(features, np.array(speakers))
    assert np.isfinite(predict(target, method=method, epochs=1)).all()


def test_self_training_ranks_a_feature_among_its_known_values_and_puts_a_missing_one_in_the_middle():
    x = np.array([[10.0], [np.nan], [30.0], [20.0], [40.0]], np.float32)
    z = _gaussian(Clips(x[:, None, None], np.zeros(5, int)), x, np.zeros(5, int))
    np.testing.assert_allclose(z[:, 0], norm.ppf([1 / 8, 1 / 2, 5 / 8, 3 / 8, 7 / 8]), atol=1e-6)


@pytest.mark.parametrize(("features", "whitened"), [("whisper-small", True), ("is10", False)])
def test_segments_of_one_view_are_whitened_unless_they_are_functionals(features, whitened):
    assert (np.abs(predict(features=features) - predict(without="whitening")).max() > 1e-3) == whitened


def test_source_only_is_scikit_learns_balanced_ridge():
    keep = (LABELS > 0) | (np.arange(240) < 60)
    source = Clips(SOURCE.features[keep, :1], SOURCE.speakers[keep])
    scaler, weights = StandardScaler().fit(source.utterances), compute_sample_weight("balanced", LABELS[keep])
    ridge = Ridge(48).fit(scaler.transform(source.utterances), np.eye(4)[LABELS[keep]], weights)
    scores = ridge.predict(scaler.transform(TARGET.utterances).clip(-6, 6))
    ours = np.log(predict(Clips(TARGET.features[:, :1], TARGET.speakers), source, LABELS[keep], method="source_only"))
    np.testing.assert_allclose(np.corrcoef(np.diff(ours).ravel(), np.diff(scores).ravel()), 1, atol=1e-5)
