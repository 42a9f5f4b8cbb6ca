import io

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tfmill.data.record_spec import RecordSpec
from tfmill.evaluation import statistics, stored_scores
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.tasks.detection import scores
from tfmill.tasks.detection.geometry import Detections, Objects
from tfmill.tasks.detection.metrics import DetectionMetrics
from tfmill.tasks.detection.target import DetectionTarget
from tfmill.tasks.metrics import measure, rows

CLASSES = ("ant", "bee", "cat", "only in crowds")
METRICS = DetectionMetrics(RecordSpec("detection", ImageSpec((200, 200, 3), "pad"), DetectionTarget(CLASSES)))


def random_boxes(random, count, sides=(10, 60)):
    corners = random.uniform(0, 140, (count, 2))
    return np.hstack([corners, corners + random.uniform(*sides, (count, 2))])


def random_image(random, object_count, stray_count):
    """Objects and crowds, and detections that are near them, twice on them, of the wrong class, or anywhere."""
    crowd_count = random.integers(0, 3)
    boxes = np.vstack([random_boxes(random, object_count), random_boxes(random, crowd_count, (60, 120))])
    classes = np.append(random.integers(0, 3, object_count), random.integers(0, 4, crowd_count))
    objects = Objects(boxes, classes, np.arange(len(boxes)) >= object_count)
    near = random.choice(object_count, 2 * object_count) if object_count else np.zeros(0, int)
    found = np.vstack([boxes[near] + random.normal(0, 2, (len(near), 4)), random_boxes(random, stray_count)])
    found_classes = np.append(classes[near], random.integers(0, 4, stray_count))
    found_scores = random.uniform(0, np.where(np.arange(len(found)) < len(near), 1, 0.7)).astype(np.float32)
    order = np.argsort(-found_scores)
    detections = Detections(found, found_scores, found_classes, found_scores > 0.5).where(order)
    return detections.where((detections.boxes[:, 2:] > detections.boxes[:, :2]).all(1)), objects


def columns_of(images):
    return scores.joined([scores.of_image(*image, len(CLASSES)) for image in images])


def coco_precisions(images, most_detections):
    """Thresholds x levels of recall x classes."""

    def annotation(image_id, box, class_id):
        bbox = [*box[:2], *(box[2:] - box[:2])]
        return {"image_id": image_id, "category_id": int(class_id), "bbox": bbox, "area": bbox[2] * bbox[3]}

    truth = COCO()
    annotations = [
        annotation(number, box, class_id) | {"iscrowd": int(is_crowd)}
        for number, (_, objects) in enumerate(images)
        for box, class_id, is_crowd in zip(*objects, strict=True)
    ]
    truth.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": class_id} for class_id in range(len(CLASSES))],
        "annotations": [one | {"id": number} for number, one in enumerate(annotations, 1)],
    }
    truth.createIndex()
    results = [
        annotation(number, box, class_id) | {"score": score}
        for number, (detections, _) in enumerate(images)
        for box, score, class_id, _ in zip(*detections, strict=True)
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.params.maxDets = [most_detections]
    evaluation.params.areaRng = evaluation.params.areaRng[:1]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][..., 0, 0]


@pytest.mark.parametrize(
    ("object_counts", "stray_count", "most_detections"),
    [([0, 1, 3, 8] * 6, 10, 100), ([90, 60], 500, 100), ([330, 310], 20, 10_000)],
    ids=["usual", "past the limit of 100", "hundreds of objects"],
)
def test_map_and_each_ap_are_those_of_pycocotools(object_counts, stray_count, most_detections):
    random = np.random.default_rng(0)
    images = [random_image(random, count, stray_count) for count in object_counts]
    columns = columns_of(images)
    expected = coco_precisions(images, most_detections)[..., :3]
    assert np.any(scores.table(columns, "detections")["is_ignored"])
    metrics = measure(METRICS, columns)
    assert 0.05 < metrics["map"] < metrics["map50"] < 0.95
    assert (metrics["map"], metrics["map50"]) == pytest.approx((expected.mean(), expected[0].mean()), abs=1e-9)
    per_class = METRICS.per_class(columns)
    assert [per_class[f"ap.{name}"] for name in CLASSES[:3]] == pytest.approx(expected.mean((0, 1)), abs=1e-9)
    assert [per_class[f"ap50.{name}"] for name in CLASSES[:3]] == pytest.approx(expected[0].mean(0), abs=1e-9)
    assert "ap.only in crowds" not in per_class


def test_every_figure_has_an_interval_that_narrows_with_more_images():
    random = np.random.default_rng(0)
    columns = columns_of([random_image(random, 4, 3) for _ in range(64)])
    few, many = (statistics.measure_task(METRICS, rows(columns, np.arange(n)), np.arange(n)) for n in (8, 64))
    for name, value in (many.metrics | METRICS.per_class(columns)).items():
        low, high = many.intervals[name]
        assert low < value < high, name
    assert all(np.ptp(many.intervals[name]) < np.ptp(few.intervals[name]) for name in ("map", "map50", "ap.ant"))


def image_of(found, annotated, crowds=()):
    """`found` has a box and a score for each detection. All are of the first class."""
    boxes = np.reshape([box for box, _ in found], (-1, 4)).astype(float)
    found_scores = np.array([score for _, score in found])
    truth = np.reshape([*annotated, *crowds], (-1, 4)).astype(float)
    objects = Objects(truth, np.zeros(len(truth), int), np.arange(len(truth)) >= len(annotated))
    return Detections(boxes, found_scores, np.zeros(len(boxes), int), found_scores >= 0.5), objects


def test_precision_and_recall_count_what_reaches_the_threshold_and_lies_in_no_crowd():
    right, twice, faint = ([0, 0, 20, 20], 0.9), ([1, 0, 21, 20], 0.8), ([50, 0, 150, 100], 0.2)
    in_crowd, stray = ([0, 160, 10, 170], 0.7), ([160, 0, 200, 40], 0.6)
    image = image_of([right, twice, in_crowd, stray, faint], [right[0], faint[0]], [[0, 150, 50, 200]])
    columns = columns_of([image])
    assert [columns[name][0, 0] for name in ("tp", "fn", "fp")] == [1, 1, 2]
    assert scores.table(columns, "detections")["is_unlabelled"].tolist() == [False, False, False, True, False]
    assert scores.table(columns, "objects")[["size", "is_found"]].tolist() == [(0, True), (2, False)]
    assert scores.table(scores.of_image(*image, 1, area_scale=4), "objects")["size"].tolist() == [1, 2]


def test_a_perfect_score_on_few_objects_has_a_wide_interval():
    columns = columns_of([image_of([([0, 0, 20, 20], 0.8)], [[0, 0, 20, 20]])] * 5)
    intervals = statistics.measure_task(METRICS, columns, np.arange(5)).intervals
    assert intervals["map50"] == intervals["ap.ant"] == pytest.approx([0.566, 1], abs=0.001)


def test_a_slice_of_background_scores_by_its_false_alarms():
    quiet, alarmed = image_of([([0, 0, 9, 9], 0.1)], []), image_of([([0, 0, 9, 9], 0.9)], [])
    assert set(measure(METRICS, columns_of([quiet, quiet])).values()) == {1}
    assert measure(METRICS, columns_of([quiet, alarmed]))["map"] == 0.5


def test_the_threshold_lies_between_the_right_and_the_wrong_scores():
    image = image_of([([0, 0, 20, 20], 0.8), ([50, 50, 70, 70], 0.6)], [[0, 0, 20, 20]])
    assert scores.best_threshold(columns_of([image])) == pytest.approx(0.7, abs=0.011)


def test_boxes_that_fit_any_image_do_not_beat_the_baseline():
    columns = columns_of([image_of([([0, 0, 20, 20], 0.8)], [[0, 0, 20, 20]])] * 20)
    assert METRICS.beats_baseline(columns | {"shuffled": np.zeros(20, int)}).passed
    assert not METRICS.beats_baseline(columns | {"shuffled": np.ones(20, int)}).passed


def test_scores_are_stored_whole_without_a_pickle():
    random = np.random.default_rng(0)
    columns = columns_of([image_of([], []), random_image(random, 3, 2), image_of([], [])])
    stream = io.BytesIO()
    stored_scores.save(columns, stream)
    loaded = stored_scores.load(io.BytesIO(stream.getvalue()))
    assert {name: values.tolist() for name, values in loaded.items()} == {
        name: values.tolist() for name, values in columns.items()
    }
