import json
import shutil
from pathlib import Path

import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file, save_file

import common
from common.errors import UserError
from common.features import clip_feature_set
from common.features.spans import Segments
from common.features.whisper import Whisper
from common.features.whisper.weights import load_weights
from msda.corpora import read_corpus

FIVE = Segments(5, 0.25)


def sound(seconds, seed=0):
    """A gliding tone that swells and fades, in noise."""
    t = np.arange(round(16000 * seconds)) / 16000
    noise = np.random.default_rng(seed).normal(scale=0.01, size=len(t))
    return np.float32(0.3 * np.sin(t * 3) * np.sin(2 * np.pi * (200 * t + 40 * np.sin(2 * t))) + noise)


@pytest.fixture(scope="module")
def tiny(tiny_whisper):
    return Whisper(tiny_whisper)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("seconds", [30, 2.345, 0.1])
def test_the_encoder_equals_transformers(tiny_whisper, tiny, seconds):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    clip, repository = sound(seconds), f"openai/{tiny_whisper}"
    front_end = transformers.WhisperFeatureExtractor()
    mel = front_end(clip, sampling_rate=16000, padding="do_not_pad", return_tensors="pt").input_features
    encoder, outputs = transformers.WhisperModel.from_pretrained(repository).encoder.double().eval(), []
    tokens = (mel.shape[-1] + 1) // 2  # their encoder insists on its configured length
    encoder.config.max_source_positions = tokens
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:tokens])
    for block in encoder.layers[2:]:
        block.register_forward_hook(lambda _, __, out: outputs.append(torch.nn.functional.layer_norm(out[0], (384,))))
    with torch.no_grad():
        encoder(mel.double())
    expected = torch.stack(outputs, dim=-2).reshape(tokens, 2, 384).numpy()
    np.testing.assert_allclose(Whisper(tiny_whisper, jnp.float32).encode([clip])[0], expected, atol=3e-3)
    assert np.sqrt(np.mean((tiny.encode([clip])[0] - expected) ** 2)) < 0.02  # bfloat16, on features of unit size


def test_a_clips_features_do_not_depend_on_its_batch(tiny):
    clips = [sound(seconds, seed) for seed, seconds in enumerate([0.9, 0.5, 2, 0.7, 0.1, 0.8])]
    compute = tiny.utterances(FIVE).compute
    for clip, together in zip(clips, compute(clips), strict=True):
        assert together.shape == (6, 2, 384)
        np.testing.assert_allclose(together, compute([clip])[0], atol=1e-6)


def test_segments_and_frames_are_means_over_their_own_tokens(tiny):
    clip = sound(3.6)
    tokens = tiny.encode([clip])[0]
    (utterance,), (frames,) = tiny.utterances(FIVE).compute([clip]), tiny.frames().compute([clip])
    np.testing.assert_allclose(utterance[[0, 2]], [tokens.mean(0), tokens[30:90].mean(0)], atol=1e-5)
    np.testing.assert_allclose(frames[7], tokens[35:40].mean(axis=(0, 1)), atol=1e-5)


def test_long_audio_is_heard_in_pieces(tiny):
    clip = sound(40)
    np.testing.assert_array_equal(tiny.encode([clip])[0][1000:], tiny.encode([clip[320000:]])[0])
    assert tiny.frames().compute([clip[:-1700]])[0].shape == (399, 384)


def test_weights_load_from_a_folder_and_are_known_by_their_hash(tiny_whisper, tiny, tmp_path):
    with pytest.raises(UserError, match="whole Whisper model"):
        clip_feature_set(str(tmp_path), FIVE)
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(huggingface_hub.try_to_load_from_cache(f"openai/{tiny_whisper}", name))
    assert clip_feature_set(str(tmp_path), FIVE).settings == tiny.utterances(FIVE).settings
    with pytest.raises(UserError, match="whisper-small, is10"):
        clip_feature_set("wisper", FIVE)


@pytest.fixture(scope="module")
def encoder(tiny_whisper):
    """The hub's config and the encoder's tensors, by their names within it."""
    folder = Path(huggingface_hub.try_to_load_from_cache(f"openai/{tiny_whisper}", "config.json")).parent
    tensors = load_file(folder / "model.safetensors")
    return folder, {k.removeprefix("model.encoder."): v for k, v in tensors.items() if k.startswith("model.encoder.")}


@pytest.mark.parametrize(
    ("prefix", "dtype", "shards"), [("", "float32", 1), ("encoder.", "float16", 3), ("model.encoder.", "bfloat16", 2)]
)
def test_a_local_folder_wins_over_the_hub_however_it_was_saved(tmp_path, monkeypatch, encoder, prefix, dtype, shards):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "whisper-small").mkdir()
    shutil.copy(encoder[0] / "config.json", folder)
    files = {key: f"model{f'-{i % shards}' * (shards > 1)}.safetensors" for i, key in enumerate(encoder[1])}
    for file in set(files.values()):
        save_file({prefix + k: v.astype(dtype) for k, v in encoder[1].items() if files[k] == file}, folder / file)
    if shards > 1:
        index = {"weight_map": {prefix + key: file for key, file in files.items()}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    expected = encoder[1]["layers.3.fc1.weight"].astype(dtype).astype("f4").T
    np.testing.assert_array_equal(load_weights("whisper-small", 6).blocks[3]["fc1"]["kernel"], expected)


def test_a_damaged_download_is_fetched_again(tmp_path, monkeypatch, encoder):
    shutil.copy(encoder[0] / "config.json", tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"half a file")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, file: str(tmp_path / file))

    def download(_, file, force_download=False):
        return (encoder[0] if force_download else tmp_path) / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert load_weights("whisper-tiny", 6).digest == "89b981df67bc5720025978c69766ed9410837b2225ee19d6a7b1ca7df918738c"
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: 1 / 0)
    with pytest.raises(UserError, match=r"missing or damaged.*run this again"):
        load_weights("whisper-tiny", 6)


def test_each_backend_has_its_own_cache(tiny, monkeypatch):
    before = tiny.frames().settings
    monkeypatch.setattr("jax.default_backend", lambda: "tpu")
    assert tiny.frames().settings != before


def test_embed_gives_what_the_commands_extract(tiny_whisper, tmp_path, monkeypatch):
    whole = f"{tiny_whisper}#whole"  # the sound is not speech
    stereo = np.int16(np.c_[sound(1.5), sound(1.5, 1)] * 32767)
    soundfile.write(path := tmp_path / "a.wav", stereo, 22050)
    (expected,) = read_corpus(path, whole).features
    np.testing.assert_array_equal(common.embed(path, features=whole), expected)
    monkeypatch.setattr("common.features.whisper.load_weights", pytest.fail)
    for samples in (stereo, stereo.T, stereo / 32768, stereo.astype("i4") << 16):
        np.testing.assert_array_equal(common.embed(samples, 22050, whole), expected)
    for arguments, message in [
        ((stereo,), "need their rate"),
        ((path, 16000), "has its own rate"),
        ((stereo.astype("i4"), 22050), "full scale"),
        ((stereo[None], 22050), "shape"),
        ((np.zeros(16000), 16000), "silent"),
    ]:
        with pytest.raises(UserError, match=message):
            common.embed(*arguments, features=whole)
