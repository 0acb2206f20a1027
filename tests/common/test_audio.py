import numpy as np
import pytest
import soundfile

from common.audio import read_audio
from common.errors import UserError


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.wav", {"rate": 8000}),
        ("a.wav", {"rate": 96000, "channels": 2, "subtype": "PCM_24"}),
        ("a.wav", {"rate": 44100, "subtype": "FLOAT"}),
        ("a.wav", {"subtype": "PCM_U8"}),
        ("ä b.FLAC", {"rate": 22050, "channels": 3}),
        ("a.ogg", {"rate": 48000}),
        ("a.mp3", {"rate": 44100}),
    ],
)
def test_every_format_gives_the_same_signal(tmp_path, write_voice, name, options):
    expected = soundfile.read(write_voice(tmp_path / "plain.wav"))[0]
    samples = read_audio(write_voice(tmp_path / name, **options))
    assert (samples.dtype, samples.shape) == (np.float32, expected.shape)
    assert np.sqrt(np.mean((samples - expected) ** 2)) < 0.01


def test_loud_float_audio_is_scaled_not_clipped(tmp_path, write_voice):
    quiet = read_audio(write_voice(tmp_path / "a.wav", subtype="FLOAT"))
    loud = read_audio(write_voice(tmp_path / "b.wav", loudness=20000, subtype="FLOAT"))
    np.testing.assert_allclose(loud, quiet / np.abs(quiet).max(), atol=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cannot be read"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ({"seconds": 0.01}, "lasts 0.010 s"),
        ({"loudness": 0}, "silent"),
    ],
)
def test_unusable_audio_is_named(tmp_path, write_voice, content, message):
    path = tmp_path / "bad.wav"
    path.write_bytes(content) if isinstance(content, bytes) else write_voice(path, **content)
    with pytest.raises(UserError, match=f"bad.wav.*{message}"):
        read_audio(path)
