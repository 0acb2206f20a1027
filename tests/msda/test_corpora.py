import pytest

from common.errors import UserError
from msda.corpora.listing import list_corpus


@pytest.mark.parametrize(
    ("file", "layout", "emotion", "speaker"),
    [
        ("wav/03a09Wz.wav", "EmoDB", "angry", "03"),
        ("wav/16b01Fa.WAV", "EmoDB", "happy", "16"),
        ("wav/16b01Aa.wav", "EmoDB", "fear", "16"),
        ("Actor_07/03-01-04-02-01-01-07.flac", "RAVDESS", "sad", "07"),
        ("Actor_07/03-01-02-02-01-01-07.wav", "RAVDESS", "calm", "07"),
        ("samples/AB1_happiness_12.wav", "nEMO", "happy", "ab1"),
    ],
)
def test_names_give_the_emotion_and_the_speaker(tmp_path, file, layout, emotion, speaker):
    path = tmp_path / file
    path.parent.mkdir()
    path.touch()
    path.with_name(f"._{path.name}").touch()
    listing = list_corpus(tmp_path)
    assert (listing.layout, listing.clips) == (layout, [(file, emotion, f"{layout} {speaker}")])


def test_song_and_unknown_names_have_no_label(tmp_path):
    for name in ("03-02-04-02-01-01-07.wav", "call.wav"):
        (tmp_path / name).touch()
    assert [clip[1:] for clip in list_corpus(tmp_path).clips] == [(None, None)] * 2


@pytest.mark.parametrize(
    "text",
    [
        "file,emotion,speaker\nclips/a b.wav,angry,007\nNA.wav,,\n",
        "My corpus\n\nSpeaker ID;Label;Path\n007; Anger ;clips\\a b.wav\n;;\n;;NA.wav\n007;ang;clips/a b.wav\n",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    assert list_corpus(tmp_path / "list.csv").clips == [("clips/a b.wav", "angry", "007"), ("NA.wav", None, None)]


def test_a_manifest_may_be_only_a_list_of_files(tmp_path):
    (tmp_path / "list.csv").write_text("file\na b.wav\n")
    assert list_corpus(tmp_path / "list.csv").clips == [("a b.wav", None, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,emotion\na.wav,sad\n./a.wav,happy\n", "line 3.*listed before"),
        ("file,emotion\n,sad\n", "line 2.*missing"),
        ("file,start,end\na.wav,0,1\n", "whole file"),
    ],
)
def test_an_ambiguous_manifest_is_refused(tmp_path, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        list_corpus(tmp_path / "list.csv")
