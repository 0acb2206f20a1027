import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.metrics import ccc
from skipemo.corpora.recording import Recording
from skipemo.evaluation.results import score_tracks
from skipemo.evaluation.scoring import standing_of
from skipemo.tracker import Track


def made_up(count, seed=0):
    """Recordings of two targets, and two seeds' noisy tracks of them."""
    rng, recordings, tracks = np.random.default_rng(seed), [], []
    for index in range(count):
        times = np.arange(rng.integers(5, 20), dtype=float)
        labels = rng.normal(size=(len(times), 2))
        recordings.append(Recording(f"r{index}", times, labels, times, labels))
        tracks.append(Track(labels + rng.normal(size=(2, *labels.shape)), np.tile(times % 2 == 0, (2, 1))))
    return recordings, tracks


def direct(recordings, predictions):
    """Each target's CCC, from the concatenated frames."""
    return list(map(ccc, np.concatenate(predictions).T, np.concatenate([r.labels for r in recordings]).T, strict=True))


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=6), st.integers(0, 99))
def test_every_score_is_that_of_the_concatenated_frames_however_they_are_grouped(speakers, seed):
    recordings, tracks = made_up(len(speakers), seed)
    ridge = [0.5 * recording.labels for recording in recordings]
    scored = score_tracks(recordings, tracks, [3, 4], ("x", "y"), ridge, speakers, stride=2)
    members = [[t.values[0] for t in tracks], [t.values[1] for t in tracks], [t.values.mean(axis=0) for t in tracks]]
    assert [(row["seed"], row["update_rate"]) for row in scored.rows] == [(3, 1), (4, 1), ("ensemble", 1)]
    for row, values in zip(scored.rows, members, strict=True):
        x, y = direct(recordings, values)
        expected = [x, y, (x + y) / 2, np.mean(direct(recordings, ridge))]
        assert [row["ccc_x"], row["ccc_y"], row["ccc"], row["ridge_ccc"]] == pytest.approx(expected)
    assert scored.seeds.ccc == pytest.approx(np.mean([direct(recordings, values) for values in members[:2]]))
    for speaker in set(speakers):
        own = [index for index, name in enumerate(speakers) if name == speaker]
        expected = direct([recordings[i] for i in own], [members[2][i] for i in own])
        assert scored.prediction.by_group[speaker] == pytest.approx(np.mean(expected))


def test_repeating_a_speakers_recording_does_not_narrow_the_interval():
    recordings, tracks = made_up(5)
    values = [track.values[0] for track in tracks]
    repeated = standing_of(recordings * 4, values * 4, list("abcde") * 4)
    np.testing.assert_allclose(repeated.draws, standing_of(recordings, values).draws)
