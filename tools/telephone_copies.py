"""Copies a corpus of whole clips through telephone codecs at 8 kHz.

    python tools/telephone_copies.py CORPUS FOLDER

FOLDER/line.csv lists the clips in G.711, as a line carries them. FOLDER/stored.csv lists them as a call recorder might
store them, in MP3 at 8 and 16 kbit/s by turns.
"""

import itertools
import sys
from pathlib import Path

import av
import pandas as pd

from common.io.audio import RATE, read_audio
from msda.corpora.clips import CLASSES
from msda.corpora.listing import list_corpus
from msda.corpora.selection import choose

CODECS = {"line": ("wav", "pcm_mulaw", [64_000]), "stored": ("mp3", "libmp3lame", [8_000, 16_000])}


def write_call(clip, path, codec, bit_rate):
    frame = av.AudioFrame.from_ndarray(read_audio(clip)[None], "flt", "mono")
    frame.sample_rate = RATE
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 8000, layout="mono", bit_rate=bit_rate)
        file.mux([*stream.encode(frame), *stream.encode(None)])


def write_copies(corpus, folder):
    """Returns the manifests."""
    listing, _ = choose(list_corpus(corpus), CLASSES, unlabelled=False)
    folder.mkdir(parents=True)
    for name, (suffix, codec, bit_rates) in CODECS.items():
        table = pd.DataFrame(listing.clips)[["emotion", "speaker"]]
        table["file"] = [f"{number}.{suffix}" for number in table.index]
        for clip, file, bit_rate in zip(listing.clips, table["file"], itertools.cycle(bit_rates), strict=False):
            write_call(listing.root / clip.file, folder / file, codec, bit_rate)
        table.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in CODECS]


if __name__ == "__main__":
    write_copies(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else sys.exit(__doc__)
