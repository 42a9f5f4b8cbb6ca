"""The training loop of the PyTorch peers: flips, mixed precision, and a cosine schedule that follows the clock."""

import math
import random
import time
from collections.abc import Callable

import torch
from PIL import Image
from torchvision.transforms.v2 import functional

from benchmarks.detection_peers.contest import Contest, LabelledImage
from benchmarks.pytorch.precision import mixed_precision

_WARM_UP = 0.05  # of the time

# From a batch of pixels in 0..1, each image's boxes as fractions of its sides, and each image's classes.
Loss = Callable[[torch.Tensor, list[torch.Tensor], list[torch.Tensor]], torch.Tensor]


def read(image: LabelledImage, size: tuple[int, int]) -> torch.Tensor:
    return functional.pil_to_tensor(Image.open(image.path).convert("RGB").resize(size[::-1])) / 255


def sides(image: LabelledImage) -> torch.Tensor:
    return torch.tensor([image.width, image.height, image.width, image.height])


def train(contest: Contest, loss: Loss, optimizer: torch.optim.Optimizer, batch_size: int, most_norm: float) -> None:
    random.seed(0)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    started = time.monotonic()
    while (progress := (time.monotonic() - started) / contest.seconds) < 1:
        for group, rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = rate * min(1, 0.01 + progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2
        images = random.sample(contest.train, batch_size)
        pixels, boxes = zip(*(_flipped(image, contest.size) for image in images), strict=True)
        classes = [torch.tensor(image.classes, dtype=torch.int64) for image in images]
        with mixed_precision():
            batch_loss = loss(torch.stack(pixels), list(boxes), classes)
        optimizer.zero_grad()
        batch_loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, most_norm)
        optimizer.step()


def _flipped(image: LabelledImage, size: tuple[int, int]) -> tuple[torch.Tensor, torch.Tensor]:
    pixels = read(image, size)
    boxes = torch.tensor(image.boxes).reshape(-1, 4) / sides(image)
    for axis, ends in ((2, [0, 2]), (1, [1, 3])):
        if random.random() < 0.5:
            pixels = pixels.flip(axis)
            boxes[:, ends] = 1 - boxes[:, ends[::-1]]
    return pixels, boxes
