"""Predictions as a COCO file, which labelling tools import and pycocotools reads."""

import json
from collections.abc import Sequence

from tfmill.tasks.prediction import Prediction


def encode(predictions: Sequence[Prediction], classes: Sequence[str]) -> bytes:
    """Images, annotations and categories are numbered from 1. An input that could not be read is left out."""
    category_ids = {name: number for number, name in enumerate(classes, 1)}
    images = []
    annotations: list[dict[str, object]] = []
    for image_id, prediction in enumerate(predictions, 1):
        if "error" in prediction:
            continue
        name = prediction["path"] or f"input {image_id}"
        images.append({"id": image_id, "file_name": name, "width": prediction["width"], "height": prediction["height"]})
        for detection in prediction["detections"]:
            left, top, right, bottom = detection["box"]
            width = round(right - left, 2)
            height = round(bottom - top, 2)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": category_ids[detection["label"]],
                    "bbox": [left, top, width, height],
                    "area": round(width * height, 2),
                    "iscrowd": 0,
                    "score": detection["score"],
                }
            )
    categories = [{"id": number, "name": name} for name, number in category_ids.items()]
    info = {"description": "The predictions of a model"}
    return json.dumps({"info": info, "images": images, "annotations": annotations, "categories": categories}).encode()
