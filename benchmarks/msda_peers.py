"""Times a train step of the paper's MSDA beside PyTorch: in one process, on synthetic data, with both kinds of kernel.

    python benchmarks/msda_peers.py [float32] [bfloat16]

A step is 50 source and 50 target clips through the whole network: forward, backward and Adadelta. Ours is timed as it
trains, in an epoch of 16 steps (the 800 clips of the paper's smallest corpus). PyTorch is eager, with channels_last and
huge pages, and under autocast for bfloat16; the faster of its two LSTM forms counts. The contenders take turns, so that
a busy moment on the machine falls on all of them. Needs the extra [peers].
"""

import os
import sys
import time
from functools import partial

os.environ["THP_MEM_ALLOC_ENABLE"] = "1"

import jax
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from common.numerics.compiling import compiled
from msda import TrainConfig
from msda.methods.network.trainer import Plan, Trainer
from msda.nn.wiring import NETWORKS, SCALES

STEPS, TORCH_STEPS, ROUNDS = 16, 2, 3


def normalised(layer, norm):
    return [layer, norm(layer.weight.shape[0]), nn.ReLU(inplace=True)]


def head(width, outputs):
    hidden = [normalised(nn.Linear(*shape), nn.BatchNorm1d) for shape in [(width, 128), (128, 64)]]
    return nn.Sequential(*hidden[0], *hidden[1], nn.Linear(64, outputs))


def conv1d(size, columns, channels, dropout):
    first, second = nn.Conv1d(columns, channels, size, stride=3 * size // 5), nn.Conv1d(channels, channels, 3)
    layers = *normalised(first, nn.BatchNorm1d), *normalised(second, nn.BatchNorm1d)
    return nn.Sequential(*layers, nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Dropout(dropout))


def conv(size, channels, dropout):
    first, second = nn.Conv2d(1, channels, size, bias=False), nn.Conv2d(channels, channels, 3, bias=False)
    layers = *normalised(first, nn.BatchNorm2d), *normalised(second, nn.BatchNorm2d)
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Dropout(dropout))


class TorchMSDA(nn.Module):
    """`hoisted` replaces `nn.LSTM`'s own kernel with one product for all inputs, and none for the zero state."""

    def __init__(self, features=1582, channels=128, dropout=0.5, hoisted=False, square=True, units=0, apart=False):
        super().__init__()
        self.hoisted, self.square, self.apart, units = hoisted, square, apart, units or features
        self.lstm = nn.LSTM(features, units, batch_first=True, bidirectional=True)
        self.widen = nn.Identity() if units == features else nn.Linear(units, features)
        for _, _, _, second_bias in self.lstm.all_weights:  # serves as the forget bias
            second_bias.requires_grad_(False).copy_(torch.arange(4 * units) // units == 1)
        self.attention, self.classifier = nn.Linear(units, 1, bias=False), head(channels, 4)
        extractor = conv if square else partial(conv1d, columns=features // 14)
        sizes, rest = {"global": 5, "hybrid": 10}, {"channels": channels, "dropout": dropout}
        self.extractors = nn.ModuleDict({name: extractor(size, **rest) for name, size in sizes.items()})
        self.discriminators = nn.ModuleDict({s: head(units if s == "local" else channels, 2) for s in SCALES})
        self.to(memory_format=torch.channels_last)

    def states(self, x):
        if not self.hoisted:
            return self.lstm(x)[0].unflatten(2, (2, -1)).sum(2)
        total = 0
        for order, (to_inputs, to_state, bias, forget) in zip((1, -1), self.lstm.all_weights, strict=True):
            c, outputs = 0, []
            for gates in F.linear(x, to_inputs, bias + forget).unbind(1)[::order]:
                i, f, g, o = (gates + F.linear(outputs[-1], to_state) if outputs else gates).chunk(4, 1)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                outputs.append(o.sigmoid() * c.tanh())
            total = total + torch.stack(outputs[::order], 1)
        return total

    def by_corpus(self, stack, x):
        return torch.cat([stack(half) for half in x.chunk(2)]) if self.apart else stack(x)

    def encode(self, name, *vectors):
        stack, batch, columns = self.extractors[name], len(vectors[0]), vectors[0].shape[1] // 14
        if self.square:
            return stack(torch.cat(vectors, 1).reshape(batch, 1, -1, columns))
        return self.by_corpus(stack, torch.stack(vectors, 2).reshape(batch, columns, -1))

    def forward(self, x, labels, scale):
        """The loss. The first `len(labels)` clips are the source's."""
        states = self.states(x[:, 1:])
        encodings = {"local": (self.attention(states).softmax(1) * states).sum(1)}
        encodings["global"] = self.encode("global", x[:, 0])
        encodings["hybrid"] = self.encode("hybrid", x[:, 0], self.widen(encodings["local"]))
        loss = F.cross_entropy(self.by_corpus(self.classifier, encodings["hybrid"])[: len(labels)], labels)
        domains = torch.arange(len(x), device=x.device) // len(labels)
        for name, encoding in encodings.items():
            reversed_ = encoding.view_as(encoding)
            reversed_.register_hook(lambda gradient: -scale * gradient)
            loss = loss + F.cross_entropy(self.discriminators[name](reversed_), domains)
        return loss


def twins(network, params):
    """Each of PyTorch's parameters, and our array in its layout."""
    stacks = {f"{scale}_discriminator": network.discriminators[scale] for scale in SCALES}
    stacks["classifier"], layers = network.classifier, [(network.attention, params["local"]["attention"])]
    for name, stack in network.extractors.items():
        if network.square:
            yield from ((stack[3 * i].weight, params[name][f"kernel_{i}"].transpose(3, 2, 0, 1)) for i in (0, 1))
            layers += [(stack[3 * i + 1], params[name][f"norm_{i}"]) for i in (0, 1)]
        else:
            stacks[name] = stack
    for name, stack in stacks.items():
        layers += [(stack[3 * int(key[-1]) + key.startswith("BatchNorm")], ours) for key, ours in params[name].items()]
    for layer, ours in layers + ([(network.widen, params["widen"])] if "widen" in params else []):
        for name, array in ours.items():
            theirs = layer.bias if name == "bias" else layer.weight
            yield theirs, array.reshape(theirs.shape[::-1]).T
    for theirs, name in zip(network.lstm.all_weights, ("forward", "backward"), strict=True):
        ours = params["local"][name]
        yield from zip(theirs[:3], (ours["input"]["kernel"].T, ours["state"].T, ours["input"]["bias"]), strict=True)


def twin_of(model, params, features, hoisted=False):
    """Our `model` in PyTorch, with the same weights."""
    square = model.extractor == "conv"
    network = TorchMSDA(features, model.channels, model.dropout, hoisted, square, model.local_units, model.apart)
    for theirs, ours in twins(network, jax.device_get(params)):
        theirs.data.copy_(torch.tensor(ours))
    return network


def torch_steps(clips, precision, square, hoisted):
    model = TorchMSDA(hoisted=hoisted, square=square, apart=not square)
    x, labels = torch.tensor(clips), torch.arange(50) % 4
    optimizer = torch.optim.Adadelta(model.parameters(), 0.01, rho=0.9, weight_decay=1e-5)  # foreach is slower here

    def run(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
                loss = model(x, labels, 0.5)
            loss.backward()
            optimizer.step()

    return run


def our_steps(clips, precision, square):
    kernels = {"extractor": "conv", "norm_apart": False} if square else {}
    settings = TrainConfig(preset="paper", precision=precision, **kernels)
    trainer = Trainer.of(NETWORKS["msda"], settings, classes=4)
    member = compiled(Trainer.init, static_argnums=0)(trainer, 0, clips[:1])
    member = member._replace(labels=np.tile(np.eye(4), (25, 1)), weights=np.repeat([1.0, 0.0], 50))
    member, examples = jax.device_put((member, np.float16(clips)))
    epoch = partial(compiled(Trainer.epoch, static_argnums=0), trainer, member)
    return lambda steps: jax.block_until_ready(epoch((examples, Plan(np.array([50, 50]), steps, 1, 1.0))))


def compare(precision, square):
    clips = np.random.default_rng(0).standard_normal((100, 6, 1582), np.float32)
    contenders = {
        "skipemo": (our_steps(clips, precision, square), STEPS),
        "PyTorch, nn.LSTM": (torch_steps(clips, precision, square, hoisted=False), TORCH_STEPS),
        "PyTorch, hoisted LSTM": (torch_steps(clips, precision, square, hoisted=True), TORCH_STEPS),
    }
    print("Square kernels" if square else "The preset's kernels")
    seconds = {name: [] for name in contenders}
    for run, _ in contenders.values():
        run(1)
    for _ in range(ROUNDS):
        for name, (run, steps) in contenders.items():
            start = time.perf_counter()
            run(steps)
            seconds[name].append((time.perf_counter() - start) / steps)
    for name, times in seconds.items():
        print(f"{precision:9} {name:22} {np.median(times):.2f} s a step ({min(times):.2f} to {max(times):.2f})")
    ours, *theirs = map(np.median, seconds.values())
    print(f"{precision:9} skipemo is {min(theirs) / ours:.2f} times as fast", flush=True)


if __name__ == "__main__":
    print(f"jax {jax.__version__}, torch {torch.__version__}, {torch.get_num_threads()} threads")
    for precision in sys.argv[1:] or ["float32", "bfloat16"]:
        for square in (False, True):
            compare(precision, square)
