"""DETR with a ResNet-50, pretrained on COCO, and fine-tuned with its authors' learning rates."""

from collections.abc import Iterable

import torch
from torchvision.ops import box_convert
from torchvision.transforms import v2
from transformers import DetrForObjectDetection

from benchmarks.detection_peers import contest, torch_training

_NORMALIZE = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def main() -> None:
    job = contest.from_command_line(__doc__)
    torch.manual_seed(0)
    model = DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", id2label=dict(enumerate(job.class_names)), ignore_mismatched_sizes=True
    ).to(memory_format=torch.channels_last)

    def loss(pixels: torch.Tensor, boxes: list[torch.Tensor], classes: list[torch.Tensor]) -> torch.Tensor:
        labels = [
            {"boxes": box_convert(one, "xyxy", "cxcywh"), "class_labels": ids}
            for one, ids in zip(boxes, classes, strict=True)
        ]
        return model(_NORMALIZE(pixels), labels=labels).loss

    @torch.inference_mode()
    def detect(image: contest.LabelledImage) -> Iterable[contest.Detection]:
        found = model(_NORMALIZE(torch_training.read(image, job.size))[None])
        scores, classes = found.logits[0].softmax(-1)[:, :-1].max(-1)
        boxes = box_convert(found.pred_boxes[0], "cxcywh", "xyxy") * torch_training.sides(image)
        return zip(boxes.tolist(), scores.tolist(), classes.tolist(), strict=True)

    rates = {"backbone": 1e-5, "class_labels_classifier": 1e-3, "": 1e-4}  # the classifier is new
    groups: dict[str, list[torch.nn.Parameter]] = {part: [] for part in rates}
    for name, parameter in model.named_parameters():
        groups[next(part for part in rates if part in name)].append(parameter)
    optimizer = torch.optim.AdamW([{"params": groups[part], "lr": rate} for part, rate in rates.items()], fused=True)
    model.train()
    torch_training.train(job, loss, optimizer, batch_size=2, most_norm=0.1)
    model.eval()
    job.hand_in(detect)


if __name__ == "__main__":
    main()
