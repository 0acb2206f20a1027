"""Times the skip LSTM beside PyTorch and Flax, in one process, in float32 on the CPU, on synthetic data.

    python benchmarks/skip_rnn_peers.py           AVEC's size: every peer, three update rates
    python benchmarks/skip_rnn_peers.py --grid    other sizes and cells: ours beside torch.nn

Every train step does the same work: forward, dropout 0.5, a linear read-out, 1 - CCC, backward, clipping and Adam.
The contenders take turns, so that a busy moment on the machine falls on all of them. PyTorch gets
huge pages, and counts at the faster of one thread and all. Needs the extra [peers].
"""

import os
import sys
import time
from functools import partial

os.environ["THP_MEM_ALLOC_ENABLE"] = "1"

import flax.linen as nn
import jax
import numpy as np
import torch

from common.numerics.compiling import compiled
from common.numerics.cores import core_count
from skipemo.commands.timing import Case, seconds_of
from skipemo.nn.regressor import Regressor
from skipemo.training.trainer import Knobs, Trainer

SIZES = [{}, {"batch": 32}, {"hidden": 128}, {"hidden": 256}]
MORE_SIZES = [{"batch": 1}, {"frames": 200}, {"frames": 20000}, {"features": 2640}]
GRID = {("lstm", 1): SIZES + MORE_SIZES, ("gru", 1): SIZES, ("lstm", 2): SIZES}  # by cell and layers


class EagerSkipLSTM(torch.nn.Module):
    """The usual way to write a skip LSTM: compute every frame, then mask."""

    def __init__(self, features, hidden):
        super().__init__()
        self.cell, self.gate = torch.nn.LSTMCell(features, hidden), torch.nn.Linear(hidden, 1)
        torch.nn.init.zeros_(self.gate.weight)
        torch.nn.init.constant_(self.gate.bias, -0.8)  # every second frame

    def forward(self, x):
        h = c = torch.zeros(len(x), self.cell.hidden_size)
        p, outputs = torch.ones(len(x), 1), []
        for frame in x.unbind(1):
            u = p + ((p > 0.5).float() - p).detach()
            new_h, new_c = self.cell(frame, (h, c))
            h, c = u * new_h + (1 - u) * h, u * new_c + (1 - u) * c
            d = torch.sigmoid(self.gate(c))
            p = u * d + (1 - u) * (p + torch.minimum(d, 1 - p))
            outputs.append(h)
        return torch.stack(outputs, 1), None


class FlaxLSTM(nn.Module):
    hidden: int
    skip: bool = False

    @nn.compact
    def __call__(self, x, lengths, carry, drive):
        return nn.RNN(nn.OptimizedLSTMCell(self.hidden))(x), jax.numpy.ones(x.shape[:2]), carry


def torch_calls(rnn, case):
    x, gold = (torch.tensor(np.array(a)) for a in case.data()[:2])
    gold, readout = gold[..., 0], torch.nn.Linear(case.hidden, 1)
    weights = [*rnn.parameters(), *readout.parameters()]
    optimizer = torch.optim.Adam(weights, lr=1e-9, fused=True)  # like ours, the weights stay where they are

    @torch.inference_mode()
    def forward():
        readout(rnn(x)[0])

    def train():
        p = readout(torch.nn.functional.dropout(rnn(x)[0], 0.5))[..., 0]
        covariance = ((p - p.mean()) * (gold - gold.mean())).mean()
        ccc = 2 * covariance / (p.var(correction=0) + gold.var(correction=0) + (p.mean() - gold.mean()) ** 2)
        optimizer.zero_grad()
        (1 - ccc).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()

    return forward, train


def jax_calls(trainer, member, case):
    batch = case.data()
    return partial(compiled(trainer.apply), member.params, batch), partial(compiled(trainer.step), member, batch)


def on_threads(count, call):
    def run():
        torch.set_num_threads(count)
        call()

    return run


def compare(case, rates, all_peers, rounds, cell="lstm", layers=1):
    peer = getattr(torch.nn, cell.upper())(case.features, case.hidden, layers, batch_first=True)
    calls = torch_calls(peer, case)
    contenders = {f"torch.nn, {n} threads": [on_threads(n, call) for call in calls] for n in {1, core_count()}}
    peers = list(contenders)
    for rate in rates:
        at_rate = case._replace(update_rate=rate)
        calls = jax_calls(at_rate.trainer(cell, layers=layers), at_rate.member(cell, layers), at_rate)
        contenders[f"skipemo at rate {float(calls[0]()[1].mean()):.2f}"] = calls
    if all_peers:
        flax = Trainer(Regressor(FlaxLSTM(case.hidden)), case.frames)
        contenders["Flax nn.RNN"] = jax_calls(
            flax, flax.init(0, Knobs(), np.ones(case.batch, bool), case.features), case
        )
        contenders["eager PyTorch skip LSTM"] = torch_calls(EagerSkipLSTM(case.features, case.hidden), case)
    times = {name: ([], []) for name in contenders}
    for _ in range(rounds):
        for name, calls in contenders.items():
            time.sleep(0.05)  # lets the last contender's idle threads stop spinning
            for found, call in zip(times[name], calls, strict=True):
                found.append(np.median(seconds_of(call, at_least=0.15, repeats=2)))
    best = np.min([np.median(times[name], axis=1) for name in peers], axis=0)
    print(f"\n{layers} x {cell}, {case}")
    print(f"{'':26}{'inference, ms (quartiles), speed-up':40}train step")
    for name, both in times.items():
        cells = []
        for found, reference in zip(both, best, strict=True):
            q1, median, q3 = 1e3 * np.quantile(found, [0.25, 0.5, 0.75])
            cells.append(f"{median:.2f} ({q1:.2f} to {q3:.2f}), {1e3 * reference / median:.2f}x".ljust(40))
        print(f"{name:26}{''.join(cells)}".rstrip(), flush=True)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    print(f"jax {jax.__version__}, torch {torch.__version__} with {torch.get_num_threads()} threads")
    if "--grid" in sys.argv:
        for (cell, layers), changes in GRID.items():
            for change in changes:
                compare(Case(**change), (1, 0.5), all_peers=False, rounds=3, cell=cell, layers=layers)
    else:
        compare(Case(), (1, 0.5, 0.2), all_peers=True, rounds=9)
