"""The network and the recipe that `standard` has for CIFAR-10. Arguments: the data, a seed, and the preset as JSON."""

import copy
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import cifar_files
from benchmarks.pytorch.precision import mixed


class Block(nn.Module):
    def __init__(self, depth: int, width: int, pools: bool) -> None:
        super().__init__()
        self.convolution, self.pools = nn.Conv2d(depth, width, 3, padding=1, bias=False), pools
        nn.init.dirac_(self.convolution.weight.data[:depth])
        self.norm = nn.BatchNorm2d(width, momentum=0.4)
        self.norm.weight.requires_grad = False

    def forward(self, x: Tensor) -> Tensor:
        x = self.convolution(x)
        return functional.gelu(self.norm(functional.max_pool2d(x, 2) if self.pools else x))


class Network(nn.Module):
    def __init__(self, widths: list[int], sample: Tensor) -> None:
        super().__init__()
        patches = functional.unfold(sample, 2).transpose(1, 2).reshape(-1, 12)
        values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (vectors / (values + 5e-4).sqrt()).T.reshape(12, 3, 2, 2)
        self.register_buffer("whitening", torch.cat([filters, -filters]))
        stages = ((Block(a, b, True), Block(b, b, False)) for a, b in itertools.pairwise([24, *widths]))
        self.blocks = nn.Sequential(*itertools.chain(*stages))
        self.head = nn.Parameter(torch.randn(widths[-1], 10))

    def forward(self, x: Tensor) -> Tensor:
        with mixed():
            x = self.blocks(functional.conv2d(x.contiguous(memory_format=torch.channels_last), self.whitening).relu())
        return x.amax((2, 3)).float() @ self.head / len(self.head)


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor], rate: float) -> None:
        super().__init__(kernels, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for kernel in group["params"]:
            velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel)).mul_(0.6).add_(kernel.grad)
            update = (kernel.grad + 0.6 * velocity).reshape(len(kernel), -1)
            update /= update.norm() + 1e-12
            for _ in range(3):
                gram = update @ update.T
                update = 3.4445 * update + (-4.775 * gram + 2.0315 * gram @ gram) @ update
            kernel.mul_(len(kernel) ** 0.5 / kernel.norm()).sub_(group["lr"] * update.view(kernel.shape))


def augmented(images: Tensor, flipped: Tensor, side: int) -> Tensor:
    """The images come channels last, with a reflected border of two pixels."""
    rows, columns = torch.randint(5, (2, len(images), 1)) + torch.arange(32)
    columns = torch.where(flipped[:, None], columns.flip(1), columns)
    images = images[torch.arange(len(images))[:, None, None], rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)
    return images if side == 32 else functional.interpolate(images, side, mode="bilinear")


def hardest_twice(losses: Tensor) -> Tensor:
    weights = (losses.argsort().argsort() + 1.0) ** 2
    draws = (torch.multinomial(weights, len(losses) // 2) for _ in range(2))
    return torch.cat([draw[torch.randperm(len(draw))] for draw in draws])


def faster_way(network: nn.Module, batch: Tensor) -> tuple[Callable[[Tensor], Tensor], bool]:
    """The network as it is or compiled, and which. Compiling happens here, off the clock."""

    def seconds(way: Callable[[Tensor], Tensor]) -> float:
        batches = [functional.interpolate(batch, 24), batch]
        for rounds in (1, 3):
            started = time.monotonic()
            for one in batches * rounds:
                way(one).sum().backward()
        return time.monotonic() - started

    state, compiled = copy.deepcopy(network.state_dict()), torch.compile(network, dynamic=False)
    is_compiled = seconds(compiled) < seconds(network)
    network.load_state_dict(state)
    return compiled if is_compiled else network, is_compiled


def main(data: Path, seed: int, preset: dict[str, Any]) -> dict[str, float]:
    torch.manual_seed(seed)
    (train, labels), (test, answers) = (
        (torch.tensor(pixels).permute(0, 3, 1, 2).float(), torch.tensor(classes).long())
        for pixels, classes in (cifar_files.load(data), cifar_files.load(data, "test_batch.bin"))
    )
    train, labels = train[: preset["examples"]], labels[: preset["examples"]]
    mean, deviation = train.mean((0, 2, 3), keepdim=True), train.std((0, 2, 3), keepdim=True)
    train, test, size, epochs = (
        (train - mean) / deviation,
        (test - mean) / deviation,
        preset["batch_size"],
        preset["epochs"],
    )
    network = Network(preset["widths"], train[:2000]).to(memory_format=torch.channels_last)
    forward, is_compiled = faster_way(network, train[:size].contiguous(memory_format=torch.channels_last))
    padded = functional.pad(train, [2] * 4, "reflect").permute(0, 2, 3, 1).contiguous()

    biases = [{"params": [block.norm.bias for block in network.blocks], "lr": 0.053 * size}]
    optimizers = (
        torch.optim.SGD([*biases, {"params": [network.head], "lr": 0.67 * size}], momentum=0.85, nesterov=True),
        Muon((block.convolution.weight for block in network.blocks), preset["rate"] * (size / 250) ** 0.4),
    )
    schedules = [torch.optim.lr_scheduler.LinearLR(one, 1, 0, epochs * (len(train) // size)) for one in optimizers]
    losses, started = torch.zeros(len(train)), time.monotonic()
    for epoch in range(epochs):
        order = hardest_twice(losses) if 0 < preset["focus_from"] <= epoch else torch.randperm(len(train))
        for rows in order[: len(train) // size * size].view(-1, size):
            images = augmented(
                padded[rows], (rows + epoch) % 2 == 0, 24 if epoch < int(preset["shrunk"] * epochs) else 32
            )
            network.zero_grad()
            each = functional.cross_entropy(
                forward(images), labels[rows], reduction="none", label_smoothing=preset["smoothing"]
            )
            each.mean().backward()
            losses[rows] = each.detach()
            for one in (*optimizers, *schedules):
                one.step()
    seconds = time.monotonic() - started

    network.eval()
    with torch.no_grad():
        said = torch.cat([(network(part) + network(part.flip(3))).argmax(1) for part in test.split(250)])
    return {"accuracy": float((said == answers).float().mean()), "training_seconds": seconds, "compiled": is_compiled}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3]))))
