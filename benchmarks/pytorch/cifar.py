"""Trains the network and recipe of tfmill's `standard` preset on CIFAR-10, in PyTorch."""

import argparse
import copy
import itertools
import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import cifar_files
from benchmarks.pytorch.precision import mixed_precision

_SIDE = 32
_LOW_RESOLUTION_SIDE = 24
_BORDER = 2  # pixels by which an image may be shifted
Forward = Callable[[Tensor], Tensor]


class Hyperparameters(NamedTuple):
    """What `benchmarks.standard_preset` prints, and the number of images that tfmill trained on."""

    widths: list[int]
    epochs: int
    batch_size: int
    learning_rate: float  # Muon's, for a batch of 250
    low_resolution_fraction: float  # of the epochs
    hard_examples_from_epoch: int  # 0 for never
    label_smoothing: float
    examples: int


class Block(nn.Module):
    """A convolution, optional max-pooling, batch normalization without a scale, and GELU."""

    def __init__(self, in_channels: int, out_channels: int, pools: bool) -> None:
        super().__init__()
        self.pools = pools
        self.convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
        nn.init.dirac_(self.convolution.weight.data[:in_channels])
        self.norm = nn.BatchNorm2d(out_channels, momentum=0.4)
        self.norm.weight.requires_grad = False

    def forward(self, features: Tensor) -> Tensor:
        features = self.convolution(features)
        if self.pools:
            features = functional.max_pool2d(features, 2)
        return functional.gelu(self.norm(features))


class Network(nn.Module):
    """A frozen layer that whitens 2x2 patches, two blocks for each width, global max-pooling and a linear head."""

    def __init__(self, widths: list[int], sample: Tensor) -> None:
        super().__init__()
        patches = functional.unfold(sample, 2).transpose(1, 2).reshape(-1, 12)
        eigenvalues, eigenvectors = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (eigenvectors / (eigenvalues + 5e-4).sqrt()).T.reshape(12, 3, 2, 2)
        self.register_buffer("whitening", torch.cat([filters, -filters]))
        self.blocks = nn.Sequential()
        for in_channels, out_channels in itertools.pairwise([24, *widths]):
            self.blocks.append(Block(in_channels, out_channels, pools=True))
            self.blocks.append(Block(out_channels, out_channels, pools=False))
        self.head = nn.Parameter(torch.randn(widths[-1], 10))

    def forward(self, images: Tensor) -> Tensor:
        with mixed_precision():
            whitened = functional.conv2d(images.contiguous(memory_format=torch.channels_last), self.whitening)
            features = self.blocks(whitened.relu())
        return features.amax((2, 3)).float() @ self.head / len(self.head)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalized by three Newton-Schulz iterations, on kernels of a fixed norm."""

    def __init__(self, kernels: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(kernels, {"lr": learning_rate})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for kernel in group["params"]:
            velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
            velocity.mul_(0.6).add_(kernel.grad)
            update = (kernel.grad + 0.6 * velocity).reshape(len(kernel), -1)
            update /= update.norm() + 1e-12
            for _ in range(3):
                gram = update @ update.T
                update = 3.4445 * update + (-4.775 * gram + 2.0315 * gram @ gram) @ update
            kernel.mul_(len(kernel) ** 0.5 / kernel.norm())
            kernel.sub_(group["lr"] * update.view(kernel.shape))


def augment(padded: Tensor, is_flipped: Tensor, side: int) -> Tensor:
    """Shifts, flips and resizes padded, channels-last images, and returns them channels first."""
    rows, columns = torch.randint(2 * _BORDER + 1, (2, len(padded), 1)) + torch.arange(_SIDE)
    columns = torch.where(is_flipped[:, None], columns.flip(1), columns)
    batch = torch.arange(len(padded))
    images = padded[batch[:, None, None], rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)
    if side == _SIDE:
        return images
    return functional.interpolate(images, side, mode="bilinear")


def sample_hard_examples(losses: Tensor) -> Tensor:
    """Returns an epoch's order, in which an example with a high loss comes up to twice."""
    ranks = losses.argsort().argsort() + 1.0
    halves = []
    for _ in range(2):
        rows = torch.multinomial(ranks**2, len(losses) // 2)
        halves.append(rows[torch.randperm(len(rows))])
    return torch.cat(halves)


def compile_if_faster(network: nn.Module, batch: Tensor) -> Forward:
    """Returns the compiled network if its steps are faster, and else the network. Compiling is not timed later."""
    batches = [functional.interpolate(batch, _LOW_RESOLUTION_SIDE), batch]

    def run_steps(forward: Forward, rounds: int) -> None:
        for _ in range(rounds):
            for images in batches:
                forward(images).sum().backward()

    def seconds(forward: Forward) -> float:
        run_steps(forward, rounds=1)
        started = time.monotonic()
        run_steps(forward, rounds=3)
        return time.monotonic() - started

    initial_state = copy.deepcopy(network.state_dict())
    compiled = torch.compile(network, dynamic=False)
    is_faster = seconds(compiled) < seconds(network)
    network.load_state_dict(initial_state)
    return compiled if is_faster else network


def build_optimizers(network: Network, config: Hyperparameters) -> list[torch.optim.Optimizer]:
    """Returns SGD for the biases and the head, and Muon for the kernels."""
    biases = {"params": [block.norm.bias for block in network.blocks], "lr": 0.053 * config.batch_size}
    head = {"params": [network.head], "lr": 0.67 * config.batch_size}
    kernels = [block.convolution.weight for block in network.blocks]
    return [
        torch.optim.SGD([biases, head], momentum=0.85, nesterov=True),
        Muon(kernels, config.learning_rate * (config.batch_size / 250) ** 0.4),
    ]


def train(network: Network, forward: Forward, images: Tensor, labels: Tensor, config: Hyperparameters) -> float:
    """Trains the network, and returns the seconds that the epochs took."""
    padded = functional.pad(images, [_BORDER] * 4, "reflect").permute(0, 2, 3, 1).contiguous()
    steps_per_epoch = len(images) // config.batch_size
    optimizers = build_optimizers(network, config)
    total_steps = config.epochs * steps_per_epoch
    schedules = [torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_steps) for optimizer in optimizers]
    low_resolution_epochs = int(config.low_resolution_fraction * config.epochs)
    last_losses = torch.zeros(len(images))

    started = time.monotonic()
    for epoch in range(config.epochs):
        side = _LOW_RESOLUTION_SIDE if epoch < low_resolution_epochs else _SIDE
        if 0 < config.hard_examples_from_epoch <= epoch:
            order = sample_hard_examples(last_losses)
        else:
            order = torch.randperm(len(images))
        for rows in order[: steps_per_epoch * config.batch_size].view(-1, config.batch_size):
            is_flipped = (rows + epoch) % 2 == 0
            batch = augment(padded[rows], is_flipped, side)
            network.zero_grad()
            losses = functional.cross_entropy(
                forward(batch), labels[rows], reduction="none", label_smoothing=config.label_smoothing
            )
            losses.mean().backward()
            last_losses[rows] = losses.detach()
            for optimizer in optimizers:
                optimizer.step()
            for schedule in schedules:
                schedule.step()
    return time.monotonic() - started


@torch.no_grad()
def accuracy(network: Network, images: Tensor, labels: Tensor) -> float:
    """Scores the network with a horizontal flip as test-time augmentation."""
    network.eval()
    logits = torch.cat([network(batch) + network(batch.flip(3)) for batch in images.split(250)])
    return float((logits.argmax(1) == labels).float().mean())


def load_split(data: Path, pattern: str) -> tuple[Tensor, Tensor]:
    """Returns float images, channels first, and their labels."""
    images, labels = cifar_files.load(data, pattern)
    return torch.tensor(images).permute(0, 3, 1, 2).float(), torch.tensor(labels).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("seed", type=int)
    parser.add_argument("hyperparameters", type=json.loads, help="a JSON object")
    arguments = parser.parse_args()
    config = Hyperparameters(**arguments.hyperparameters)
    torch.manual_seed(arguments.seed)

    train_images, train_labels = load_split(arguments.data, cifar_files.TRAIN_FILES)
    test_images, test_labels = load_split(arguments.data, cifar_files.TEST_FILE)
    train_images = train_images[: config.examples]
    train_labels = train_labels[: config.examples]
    mean = train_images.mean((0, 2, 3), keepdim=True)
    std = train_images.std((0, 2, 3), keepdim=True)
    train_images = (train_images - mean) / std
    test_images = (test_images - mean) / std

    network = Network(config.widths, train_images[:2000]).to(memory_format=torch.channels_last)
    first_batch = train_images[: config.batch_size].contiguous(memory_format=torch.channels_last)
    forward = compile_if_faster(network, first_batch)
    seconds = train(network, forward, train_images, train_labels, config)
    result = {
        "accuracy": accuracy(network, test_images, test_labels),
        "training_seconds": seconds,
        "compiled": forward is not network,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
