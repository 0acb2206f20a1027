import numpy as np
import pytest

from common.errors import UserError
from skipemo.corpora import read_corpus

LABELS = "time,arousal\n1,0.1\n2,0.2\n3,0.3\n"
FEATURES = "time,a,b\n0.5,9,9\n1,1,10\n1.5,3,\n2,5,20\n2.99,7,40\n4,0,0\n"


def read(root, **files):
    files = {"labels/train_1.csv": LABELS, "audio/train_1.csv": FEATURES} | {
        name.replace("__", "/") + ".csv": text for name, text in files.items()
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return read_corpus(root, ("audio",), ("arousal",), "egemaps")


def test_features_are_averaged_over_each_labels_period(tmp_path):
    (recording,) = read(tmp_path).train
    assert recording.times.tolist() == [0, 1, 2, 3, 4]
    assert recording.features.tolist() == [[9, 9], [2, 10], [6, 30], [7, 40], [0, 0]]
    np.testing.assert_equal(recording.frame_labels(1)[:, 0], [np.nan, 0.1, 0.2, 0.3, np.nan])


def test_order_repeats_units_and_letter_case_change_nothing(tmp_path):
    untidy = "B;Time (ms);A;Remarks\n20;2000;5;take 2\n9;500;9\n10;1000;1\n10;1000;1\n;1500;3\n40;2990;7\n0;4000;0\n"
    corpus = read(tmp_path, audio__Dev_1=untidy, labels__DEV_1="Arousal,Time\n0.3,3\n0.1,1\n0.2,2\n")
    np.testing.assert_equal(corpus.devel[0][1:], corpus.train[0][1:])


@pytest.mark.parametrize(("period", "start", "digits"), [(0.1, 0, 6), (0.04, 0, 2), (1 / 30, 0, 3), (0.25, 1.125, 3)])
def test_rounded_times_keep_their_own_frames(tmp_path, period, start, digits):
    rows = "".join(f"{start + i * period:.{digits}f},{i}\n" for i in range(3000))
    (recording,) = read(tmp_path, labels__train_1="time,arousal\n" + rows, audio__train_1="time,a\n" + rows).train
    assert recording.features[:, 0].tolist() == recording.frame_labels(period)[:, 0].tolist() == list(range(3000))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels__devel_1": LABELS}, "devel_1.csv has no features"),
        ({"audio__devel_1": FEATURES}, "devel_1.csv has no labels"),
        ({"labels__train_1": "time,valence\n0,1\n"}, "--target to one of: valence"),
        ({"labels__train_1": "time,arousal\n1,1\n2,1\n"}, "never varies"),
        ({"labels__train_1": LABELS + "3,0.9\n"}, "lines 4 and 5"),
        ({"labels__train_1": "time,arousal\n1000,1\n2000,2\n3000,2\n"}, "milliseconds"),
        ({"audio__train_1": "time,a\n0,1\n1000,2\n3000,2\n"}, "milliseconds"),
        ({"labels__dev": LABELS, "audio__dev": "time,a,c\n1,1,1\n3,1,1\n"}, "only one of them has 'b'"),
        ({"labels__dev": "time,arousal\n1,1\n1.5,2\n", "audio__dev": FEATURES}, "every 0.5 s"),
    ],
)
def test_a_broken_corpus_is_explained(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, **files)
