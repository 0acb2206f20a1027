"""The timed parts of `gpu.py`: milliseconds beside PyTorch's, at the same matmul precision, on synthetic data."""

import time
from contextlib import contextmanager
from functools import partial
from itertools import product

import jax
import numpy as np
import torch
from msda_peers import TorchMSDA, our_steps
from skip_rnn_peers import jax_calls, torch_calls

from skipemo.commands.timing import Case

PASSES = "inference", "forward and backward"


@contextmanager
def matmul_precision(name):
    """Of products of float32 arrays, on both sides: "tensorfloat32" or "float32"."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = name == "tensorfloat32"
    with jax.default_matmul_precision(name):
        yield


def milliseconds(options, call, calls=20):
    """For one call: the median of seven bursts, after one that warms up. As in training, only a burst's end waits."""

    def burst(calls):
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        jax.block_until_ready(result)
        if options.device == "cuda":
            torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start) / calls

    return float(np.median([burst(1 if options.smoke else calls) for _ in range(2 if options.smoke else 8)][1:]))


def judged(options, target, met):
    return {} if options.smoke else {"target": target, "ok": met}


def speed_up(options, work, ours, against, theirs, target=None):
    row = {"work": f"{work}, ms", "ours": ours, "against": against, "theirs": theirs, "ratio": theirs / ours}
    return row | (judged(options, f"at least {target}", theirs / ours >= target) if target else {})


def our_layer(options, case, cell="lstm"):
    """The layer's inference, and its forward pass with the gradients of its weights and input. Then its update rate."""
    rnn, x = case.trainer(cell, options.engine).model.rnn, case.data().x
    variables, cotangent = {"params": case.member(cell).params["rnn"]}, jax.numpy.ones((*x.shape[:2], case.hidden))

    def outputs(variables, x):
        return rnn.apply(variables, x).outputs

    def both(variables, x, cotangent):
        found, pull = jax.vjp(outputs, variables, x)
        return found, pull(cotangent)

    calls = partial(jax.jit(outputs), variables, x), partial(jax.jit(both), variables, x, cotangent)
    return calls, float(rnn.apply(variables, x).updates.mean())


def torch_layer(options, case, cell="lstm"):
    """The same two calls. Time comes first, which spares cuDNN a transposition."""
    rnn = getattr(torch.nn, cell.upper())(case.features, case.hidden, device=options.device)
    x, cotangent = (
        torch.randn(case.frames, case.batch, n, device=options.device) for n in (case.features, case.hidden)
    )
    inputs = [x.requires_grad_(), *rnn.parameters()]
    return torch.no_grad()(lambda: rnn(x)[0]), lambda: torch.autograd.grad(rnn(x)[0], inputs, cotangent)


def layer_rows(options, case, cell, precision):
    """The targets are for the LSTM at AVEC's width."""
    timed, judge = partial(milliseconds, options, calls=10), cell == "lstm" and case.hidden == Case().hidden
    with matmul_precision(precision):
        theirs = [timed(call) for call in torch_layer(options, case, cell)]
        for rate, targets in {0.5: (2, 2), 1.0: (None, 1.4)}.items():
            calls, found = our_layer(options, case._replace(update_rate=rate), cell)
            for name, call, peer, target in zip(PASSES, calls, theirs, targets, strict=True):
                work = f"{cell} of {case.hidden}, {name}, batch {case.batch}, update rate {found:.2f}, {precision}"
                yield speed_up(options, work, timed(call), "torch.nn", peer, target if judge else None)


def skip_rnn_rows(options):
    base = Case(8, 2, 4, 3) if options.smoke else Case()
    for batch in (2,) if options.smoke else (3, 120):
        yield from layer_rows(options, base._replace(batch=batch), "lstm", "float32")
        for cell, hidden in product(("lstm", "gru"), (base.hidden, 2 * base.hidden)):
            yield from layer_rows(options, base._replace(batch=batch, hidden=hidden), cell, "tensorfloat32")
    with matmul_precision("tensorfloat32"):
        yield from train_step_rows(options, base)


def train_step_rows(options, case, runs=40):
    trainer, member, timed = case.trainer(engine=options.engine), case.member(), partial(milliseconds, options)
    with torch.device(options.device):
        theirs = torch_calls(torch.nn.LSTM(case.features, case.hidden, batch_first=True), case)[1]
    one = timed(jax_calls(trainer, member, case)[1])
    yield speed_up(options, "Skip LSTM, whole train step, tensorfloat32", one, "torch.nn.LSTM", timed(theirs))
    members = jax.device_put(jax.tree.map(lambda a: np.stack([a] * runs), member))
    packed = timed(partial(jax.jit(jax.vmap(trainer.step, (0, None))), members, case.data()))
    row = {"work": f"That step for {runs} packed runs, ms", "ours": packed, "against": "one run", "theirs": one}
    yield row | {"ratio": packed / one} | judged(options, "at most 3", packed <= 3 * one)


def torch_msda_step(options, clips, precision, square, hoisted, compiled=False):
    model = TorchMSDA(clips.shape[-1], hoisted=hoisted, square=square, apart=not square).to(options.device)
    x, labels = torch.tensor(clips, device=options.device), torch.arange(50, device=options.device) % 4
    optimizer = torch.optim.Adadelta(model.parameters(), 0.01, rho=0.9, weight_decay=1e-5)
    loss_of = torch.compile(model) if compiled else model

    def step():
        optimizer.zero_grad()
        with torch.autocast(options.device, torch.bfloat16, enabled=precision == "bfloat16"):
            loss = loss_of(x, labels, 0.5)
        loss.backward()
        optimizer.step()

    return step


def msda_rows(options):
    """Ours is timed as it trains, in an epoch of 16 steps. The faster of PyTorch's two LSTM forms counts."""
    (features, steps), timed = (168, 1) if options.smoke else (1582, 16), partial(milliseconds, options)
    clips = np.random.default_rng(0).standard_normal((100, 6, features), np.float32)
    torch.backends.cudnn.benchmark = True  # XLA tunes its convolutions too
    for square, precision in product((False, True), ("float32",) if options.smoke else ("float32", "bfloat16")):
        with matmul_precision("float32"):
            work = f"MSDA's train step, {'square' if square else 'default'} kernels, {precision}"
            theirs = partial(torch_msda_step, options, clips, precision, square)
            ours = timed(partial(our_steps(clips, precision, square), steps), calls=1) / steps
            eager = min(timed(theirs(hoisted), calls=5) for hoisted in (False, True))
            yield speed_up(options, work, ours, "eager PyTorch", eager, 3)
            if not (options.smoke or square):
                yield speed_up(options, work, ours, "torch.compile", timed(theirs(True, compiled=True), calls=5))
