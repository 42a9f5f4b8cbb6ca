"""Fine-tunes all layers of an ImageNet ResNet-18 on a folder of photos, and prints its accuracy."""

import argparse
import json
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, models
from torchvision.transforms import v2

from benchmarks.pytorch.precision import mixed_precision

_WEIGHTS = "timm/resnet18.tv_in1k"  # torchvision's own
_EPOCHS = 10
_BATCH_SIZE = 16
_LEARNING_RATE = 2e-3


def _loader(folder: Path, *transforms: torch.nn.Module, shuffle: bool) -> DataLoader:
    normalize = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    transform = v2.Compose([*transforms, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalize])
    return DataLoader(datasets.ImageFolder(folder, transform), _BATCH_SIZE, shuffle)


def _pretrained_network(num_classes: int) -> torch.nn.Module:
    """It is not compiled, because that takes longer than these few steps would gain."""
    network = models.resnet18()
    weights = huggingface_hub.hf_hub_download(_WEIGHTS, "model.safetensors")
    network.load_state_dict(safetensors.torch.load_file(weights))
    network.fc = torch.nn.Linear(network.fc.in_features, num_classes)
    return network.to(memory_format=torch.channels_last)


def _logits(network: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
    with mixed_precision():
        return network(images.contiguous(memory_format=torch.channels_last)).float()


def _train(network: torch.nn.Module, loader: DataLoader) -> None:
    optimizer = torch.optim.SGD(network.parameters(), _LEARNING_RATE, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _EPOCHS * len(loader))
    for _ in range(_EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(_logits(network, images), labels)
            loss.backward()
            optimizer.step()
            schedule.step()


@torch.no_grad()
def _accuracy(network: torch.nn.Module, loader: DataLoader) -> float:
    network.eval()
    correct = 0
    for images, labels in loader:
        correct += int((_logits(network, images).argmax(1) == labels).sum())
    return correct / len(loader.dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and val/")
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)

    train = _loader(arguments.data / "train", v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), shuffle=True)
    held_out = _loader(arguments.data / "val", v2.Resize(256), v2.CenterCrop(224), shuffle=False)
    network = _pretrained_network(len(train.dataset.classes))
    _train(network, train)
    print(json.dumps({"accuracy": _accuracy(network, held_out)}))


if __name__ == "__main__":
    main()
