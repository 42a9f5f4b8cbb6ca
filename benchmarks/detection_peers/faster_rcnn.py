"""torchvision's Faster R-CNN, with a feature pyramid on timm's pretrained ResNet-18."""

from collections.abc import Iterable

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from benchmarks.detection_peers import contest, torch_training


def _build(classes: int, size: tuple[int, int]) -> FasterRCNN:
    """Without the pyramid's finest level and with fewer proposals, so that a CPU takes three times as many steps."""
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=FrozenBatchNorm2d, returned_layers=[2, 3, 4]
    )
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    backbone.body.load_state_dict({name: values for name, values in weights.items() if not name.startswith("fc.")})
    for name, parameter in backbone.body.named_parameters():
        parameter.requires_grad_(name.startswith(("layer2", "layer3", "layer4")))
    return FasterRCNN(
        backbone,
        classes + 1,
        min_size=min(size),
        max_size=max(size),
        rpn_anchor_generator=AnchorGenerator(((32,), (64,), (128,), (256,)), ((0.5, 1.0, 2.0),) * 4),
        rpn_post_nms_top_n_train=500,
        box_roi_pool=MultiScaleRoIAlign(["0", "1", "2"], 7, 2),
        box_batch_size_per_image=128,
        box_score_thresh=0.001,
    ).to(memory_format=torch.channels_last)


def main() -> None:
    job = contest.from_command_line(__doc__)
    torch.manual_seed(0)
    model = _build(len(job.class_names), job.size)
    input_sides = torch.tensor(job.size[::-1] * 2)

    def loss(pixels: torch.Tensor, boxes: list[torch.Tensor], classes: list[torch.Tensor]) -> torch.Tensor:
        targets = [{"boxes": one * input_sides, "labels": ids + 1} for one, ids in zip(boxes, classes, strict=True)]
        return sum(model(list(pixels), targets).values())

    @torch.inference_mode()
    def detect(image: contest.LabelledImage) -> Iterable[contest.Detection]:
        (found,) = model([torch_training.read(image, job.size)])
        boxes = found["boxes"] / input_sides * torch_training.sides(image)
        return zip(boxes.tolist(), found["scores"].tolist(), (found["labels"] - 1).tolist(), strict=True)

    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    torch_training.train(job, loss, torch.optim.AdamW(trained, 3e-4, fused=True), batch_size=4, most_norm=10)
    model.eval()
    job.hand_in(detect)


if __name__ == "__main__":
    main()
