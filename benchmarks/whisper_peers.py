"""Times Whisper-small features beside two ways to get them from PyTorch, each in a new process with empty caches.

    python benchmarks/whisper_peers.py CORPUS...

Imports, loading the weights, reading the audio and compilation all count. Needs the extra [peers].
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

from common.io.audio import AUDIO_SUFFIXES, RATE, read_audio
from common.io.files import files_under

NAME = "openai/whisper-small"
SAMPLE = 12  # clips for the usual way, which costs the same for every clip and would take most of an hour


def ours(paths):
    from common.features import clip_feature_set
    from common.features.cache import extract
    from common.features.spans import SEGMENTS

    extract(clip_feature_set(NAME, SEGMENTS), paths)


def load_peer():
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    torch.set_grad_enabled(False)
    return torch, WhisperFeatureExtractor.from_pretrained(NAME), WhisperModel.from_pretrained(NAME).encoder.eval()


def tuned_pytorch(paths):
    """The seven blocks in use, in bfloat16 if the CPU has it, with each clip padded only to the next half second."""
    torch, front_end, encoder = load_peer()
    dtype = torch.bfloat16 if __cpu_features__.get("AVX512BF16") else torch.float32
    encoder, functional = encoder.to(dtype), torch.nn.functional
    for samples in map(read_audio, paths):
        audio = np.pad(samples, (0, -len(samples) % (RATE // 2)))
        x = front_end(audio, sampling_rate=RATE, padding="do_not_pad", return_tensors="pt").input_features.to(dtype)
        for convolution in (encoder.conv1, encoder.conv2):
            x = functional.gelu(convolution(x))
        x = x.transpose(1, 2) + encoder.embed_positions.weight[: x.shape[2]]
        for index, block in enumerate(encoder.layers[:7]):
            x = block(x, None)
            if index >= 2:
                functional.layer_norm(x.float(), x.shape[-1:]).mean(1)


def usual_transformers(paths):
    """The whole encoder in float32, padded to 30 s. Prints the time that the clips left out would add."""
    _, front_end, encoder = load_peer()
    start = time.perf_counter()
    for samples in map(read_audio, paths[:SAMPLE]):
        encoder(front_end(samples, sampling_rate=RATE, return_tensors="pt").input_features, output_hidden_states=True)
    print("extrapolated", (time.perf_counter() - start) * max(0, len(paths) / SAMPLE - 1))


WAYS = {way.__name__: way for way in (ours, tuned_pytorch, usual_transformers)}

if __name__ == "__main__":
    if sys.argv[1] in WAYS:
        WAYS[sys.argv[1]]([path for folder in sys.argv[2:] for path in files_under(Path(folder), AUDIO_SUFFIXES)])
        sys.exit()
    for name in WAYS:
        with tempfile.TemporaryDirectory() as cache:
            models = os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
            environment = os.environ | {"XDG_CACHE_HOME": cache, "HF_HOME": models}
            start = time.perf_counter()
            said = subprocess.check_output([sys.executable, __file__, name, *sys.argv[1:]], env=environment, text=True)
            seconds = time.perf_counter() - start
        extra = float(said.partition("extrapolated")[2] or 0)
        print(
            f"{name}: {seconds + extra:.1f} s" + (f" (extrapolated from {SAMPLE} clips)" if extra else ""), flush=True
        )
