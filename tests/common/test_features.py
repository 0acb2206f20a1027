import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.audio import read_audio
from common.errors import UserError
from common.features import opensmile
from common.features.cache import Extractor, extract
from common.features.spans import Segments

FIVE = Segments(5, 0.25)


def test_segments_are_thirds_with_a_hop_of_a_sixth():
    assert FIVE.spans(60000) == [(0, 60000), *((start, start + 20000) for start in range(0, 40001, 10000))]


@given(st.integers(1600, 10**6))
def test_segments_cover_the_clip_and_last_250_ms_if_it_does(samples):
    spans = FIVE.spans(samples)[1:]
    assert (spans[0][0], spans[-1][1]) == (0, samples)
    assert all(start >= 0 and samples >= stop >= start + min(4000, samples) for start, stop in spans)


def test_the_cache_follows_content_and_settings(tmp_path, write_voice, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    calls = []

    def peak(path, gain=1):
        extractor = Extractor("peak", {"gain": gain}, lambda x: calls.append(1) or [gain * x[0].max(keepdims=True)])
        return extract(extractor, [path])[0].item()

    path = write_voice(tmp_path / "a.wav")
    first = peak(path)
    assert (peak(shutil.copy(path, tmp_path / "renamed.wav")), len(calls)) == (first, 1)
    assert peak(path, gain=2) == 2 * first
    assert peak(write_voice(path, loudness=0.1)) == pytest.approx(first / 2, abs=1e-4)
    for entry in (tmp_path / "cache").rglob("*.npy"):
        entry.write_bytes(entry.read_bytes()[:-2])
    assert (peak(tmp_path / "renamed.wav"), len(calls)) == (first, 4)


def test_a_missing_file_does_not_stop_the_others(tmp_path, write_voice):
    missing, found = extract(
        Extractor("start", {}, lambda x: [x[0][:2]]), [tmp_path / "no.wav", write_voice(tmp_path / "a.wav")]
    )
    assert isinstance(missing, UserError)
    assert found.shape == (2,)


def test_is10_equals_plain_opensmile_calls(tmp_path, write_voice):
    package = pytest.importorskip("opensmile")
    samples = read_audio(write_voice(tmp_path / "a.wav", seconds=1.2))
    smile = package.Smile(package.FeatureSet.IS10, package.FeatureLevel.Functionals)
    features = opensmile.is10(FIVE).compute([samples])[0]
    assert features.shape == (6, 1, 1582)
    np.testing.assert_array_equal(features[0], smile.process_signal(samples, 16000).to_numpy())
    np.testing.assert_array_equal(features[2], smile.process_signal(samples[3200:9600], 16000).to_numpy())


def test_egemaps_frames_describe_the_past_four_seconds(tmp_path, write_voice):
    package = pytest.importorskip("opensmile")
    low, high = (read_audio(write_voice(tmp_path / "a.wav", pitch, seconds=5)) for pitch in (110, 220))
    features = opensmile.egemaps().compute([np.concatenate([low, high])])[0]
    names = package.Smile(package.FeatureSet.eGeMAPSv02, package.FeatureLevel.Functionals).feature_names
    semitones = features[:, names.index("F0semitoneFrom27.5Hz_sma3nz_amean")]
    assert features.shape == (100, 88)
    np.testing.assert_allclose(semitones[[20, 48, 69, 90, 99]], [24, 24, 30, 36, 36], atol=0.5)
    assert opensmile.egemaps().compute([low[:2000]])[0].shape == (2, 88)
