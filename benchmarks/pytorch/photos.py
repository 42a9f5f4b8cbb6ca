"""An ImageNet ResNet-18, fine-tuned whole. Arguments: a folder with train/ and val/, and a seed."""

import json
import sys
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch
from torchvision import datasets, models
from torchvision.transforms import v2

from benchmarks.pytorch.precision import mixed

_WEIGHTS = "timm/resnet18.tv_in1k"  # torchvision's own
_EPOCHS, _BATCH, _RATE = 10, 16, 2e-3


def loader(folder: Path, *steps: torch.nn.Module, shuffle: bool) -> torch.utils.data.DataLoader:
    to_input = v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    pictures = datasets.ImageFolder(folder, v2.Compose([*steps, *to_input]))
    return torch.utils.data.DataLoader(pictures, _BATCH, shuffle)


def main(data: Path, seed: int) -> dict[str, float]:
    """It is not compiled, which takes longer than these few steps would gain."""
    torch.manual_seed(seed)
    train = loader(data / "train", v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), shuffle=True)
    held_out = loader(data / "val", v2.Resize(256), v2.CenterCrop(224), shuffle=False)
    network = models.resnet18()
    network.load_state_dict(safetensors.torch.load_file(huggingface_hub.hf_hub_download(_WEIGHTS, "model.safetensors")))
    network.fc = torch.nn.Linear(network.fc.in_features, len(train.dataset.classes))
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), _RATE, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _EPOCHS * len(train))

    def logits(images: torch.Tensor) -> torch.Tensor:
        with mixed():
            return network(images.contiguous(memory_format=torch.channels_last)).float()

    for _ in range(_EPOCHS):
        for images, labels in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits(images), labels).backward()
            optimizer.step()
            schedule.step()
    network.eval()
    with torch.no_grad():
        right = sum(int((logits(images).argmax(1) == labels).sum()) for images, labels in held_out)
    return {"accuracy": right / len(held_out.dataset)}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), int(sys.argv[2]))))
