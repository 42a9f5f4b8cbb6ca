"""ultralytics' YOLO11n, from scratch, with its usual settings and its own limit on time."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import matplotlib
import torch

from benchmarks.detection_peers import contest


def _write_data(job: contest.Contest, folder: Path) -> Path:
    """It validates after each epoch, which is to cost it next to no time: on eight of the training images."""
    for split, images in (("train", job.train), ("val", job.train[:8])):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for image in images:
            (folder / "images" / split / f"{image.id}{Path(image.path).suffix}").symlink_to(image.path)
            lines = []
            for (left, top, right, bottom), label in zip(image.boxes, image.classes, strict=True):
                centre = f"{(left + right) / 2 / image.width} {(top + bottom) / 2 / image.height}"
                lines.append(f"{label} {centre} {(right - left) / image.width} {(bottom - top) / image.height}\n")
            (folder / "labels" / split / f"{image.id}.txt").write_text("".join(lines))
    config = {"path": str(folder), "train": "images/train", "val": "images/val", "names": job.class_names}
    (folder / "data.yaml").write_text(json.dumps(config))
    return folder / "data.yaml"


def main() -> None:
    job = contest.from_command_line(__doc__)
    folder = job.folder / "yolo"
    config_folder = folder / "config/Ultralytics"
    config_folder.mkdir(parents=True)
    # It is to download nothing and to report nothing. It would fetch a font for its plots.
    (config_folder / "Arial.ttf").symlink_to(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(config_folder.parent)}
    import ultralytics

    ultralytics.settings.update(sync=False)
    cores = len(os.sched_getaffinity(0))
    model = ultralytics.YOLO("yolo11n.yaml")
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(cores))
    data = _write_data(job, folder)
    model.train(data=data, time=job.seconds / 3600, imgsz=max(job.size), project=folder, plots=False, cache=True)
    model = ultralytics.YOLO(model.trainer.last)

    def detect(image: contest.LabelledImage) -> Iterable[contest.Detection]:
        boxes = model.predict(image.path, conf=0.001, verbose=False)[0].boxes
        return zip(boxes.xyxy.tolist(), boxes.conf.tolist(), boxes.cls.int().tolist(), strict=True)

    job.hand_in(detect)


if __name__ == "__main__":
    main()
