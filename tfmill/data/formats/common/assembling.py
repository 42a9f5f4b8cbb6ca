"""Makes a scan of annotated images: chooses the type of annotation, and accounts for every image and shape."""

from collections import Counter
from collections.abc import Sequence

from tfmill.base import InputError, counted, short_list, text
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import annotations, class_order, outlines, splits, tag_lists
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Item, Scan, Tree
from tfmill.data.formats.common import geometry, split_lists
from tfmill.data.formats.common.annotated import AnnotatedImage, Contents, Kind
from tfmill.store.plan import LeftOut

ANNOTATIONS = (Annotation.MASK, Annotation.BOXES, Annotation.CLASS, Annotation.TAGS)  # that these formats can give
_OF_WHOLE_IMAGES = (Annotation.CLASS, Annotation.TAGS)
_REGIONS_OR_BOXES = (Annotation.MASK, Annotation.BOXES)
_NOUNS = {Annotation.MASK: "outlines", Annotation.BOXES: "boxes", Annotation.CLASS: "class", Annotation.TAGS: "tags"}


def scan_of(contents: Contents, tree: Tree, data: Data) -> Scan:
    """Completes the contents' scan.

    Raises:
        Ambiguous: If the data has several types of annotation, and the recipe asks for none.
        InputError: If nothing can be learned from it.
    """
    scan = contents.scan
    contents.images = _without_withheld(contents.images, scan)
    annotation = _choose(contents, tree, data)
    images = _usable(contents.images, annotation, scan)
    paths = [image.file or tree.file(image.name) for image in images]
    if annotation == Annotation.MASK:
        labels = geometry.mask_labels(images, paths, scan)
    elif annotation == Annotation.BOXES:
        labels = geometry.box_labels(images, paths, scan, needs_places=wanted(data) not in _OF_WHOLE_IMAGES)
    else:
        labels = [image.tags[0] if annotation == Annotation.CLASS else tag_lists.packed(image.tags) for image in images]

    roles = {image.role for image in images}
    split_of = splits.split_by_role(roles)
    if tree.focus and len(roles) == 1:  # a split's file that the user points at is the whole data set
        split_of = dict.fromkeys(roles, "")
    for image, path, label in zip(images, paths, labels, strict=True):
        source = text.normalize_name(image.name)
        if image.problem:
            scan.skipped.append((source, f"{image.problem} ({image.annotation_file})"))
        else:
            scan.items.append(Item(source, split_of[image.role], label, path, columns=image.columns))
    _report_unused_marks(images, annotation, scan)
    scan.annotation = annotation
    scan.labels_from = f"the {_NOUNS[annotation]} in {scan.labels_from}"
    if annotation == Annotation.MASK:
        return outlines.as_segmentation(scan, scan.classes)
    if annotation == Annotation.BOXES:
        used = {shape.label for image in images for shape in image.shapes if shape.bounds}
    else:
        used = {tag for image in images for tag in image.tags}
    scan.classes = class_order.of(used, scan.classes)
    return scan


def question(finding: str, fitting: Sequence[Annotation] = _REGIONS_OR_BOXES, seen: Sequence[str] = ()) -> Ambiguous:
    """Returns the question for data that fits several types of annotation. `finding` says what it has."""
    readings = []
    if Annotation.MASK in fitting:
        readings.append(annotations.reading_as(Annotation.MASK, "a class for each pixel"))
    if Annotation.BOXES in fitting:
        readings.append(annotations.reading_as(Annotation.BOXES, "a box around each object"))
    if fitting[-1] in _OF_WHOLE_IMAGES:
        readings.append(annotations.reading_as(fitting[-1], "what each image as a whole is marked with"))
    return Ambiguous(f"{finding} Which is to be learned?", readings, list(seen))


def _without_withheld(images: list[AnnotatedImage], scan: Scan) -> list[AnnotatedImage]:
    withheld = split_lists.withheld(image.role for image in images if not image.is_blank or image.problem)
    scan.leave_out((image.name for image in images if image.role in withheld), split_lists.WITHHELD)
    return [image for image in images if image.role not in withheld]


def _choose(contents: Contents, tree: Tree, data: Data) -> Annotation:
    kinds = contents.kinds()
    has_tags = any(image.tags for image in contents.images)
    asked = wanted(data)
    if asked in _OF_WHOLE_IMAGES and has_tags:
        return Annotation(asked)
    if asked == Annotation.MASK and any(shape.region for image in contents.images for shape in image.shapes):
        return Annotation.MASK
    if asked and kinds & {Kind.OUTLINE, Kind.BOX}:
        return Annotation.BOXES

    fitting = []
    if Kind.OUTLINE in kinds:
        fitting.append(Annotation.MASK)
    if Kind.BOX in kinds:
        fitting.append(Annotation.BOXES)
    if has_tags:
        fitting.append(_class_or_tags(contents.images))
    if len(fitting) > 1:
        raise _which_annotation(fitting, contents.images, tree)
    if not fitting:
        raise _nothing_to_learn(contents, tree)
    return fitting[0]


def _class_or_tags(images: Sequence[AnnotatedImage]) -> Annotation:
    """A single tag, which images have or lack, is no choice among classes."""
    has_several = any(len(set(image.tags)) > 1 for image in images)
    names = {tag for image in images for tag in image.tags}
    return Annotation.TAGS if has_several or len(names) < 2 else Annotation.CLASS


def _which_annotation(fitting: list[Annotation], images: Sequence[AnnotatedImage], tree: Tree) -> Ambiguous:
    nouns = ["labels of whole images" if one in _OF_WHOLE_IMAGES else _NOUNS[one] for one in fitting]
    labels = {"tags": [tag for image in images for tag in image.tags]}
    for image in images:
        for shape in image.shapes:
            labels.setdefault(shape.kind, []).append(shape.label)
    seen = [f"{noun} ({len(names):,}): {short_list(sorted(set(names)))}" for noun, names in labels.items() if names]
    return question(f"{tree.shown} has {' and '.join(nouns)}.", fitting, seen)


def _nothing_to_learn(contents: Contents, tree: Tree) -> InputError:
    where = f"{tree.shown} ({contents.scan.labels_from})"
    if problems := [f"{image.annotation_file}: {image.problem}" for image in contents.images if image.problem]:
        return InputError(f"{tree.shown} has no annotation that can be used. {problems[0]}.")
    if not contents.kinds():
        return InputError(f"{where} has no annotation on any image.")
    kinds = " and ".join(sorted(contents.kinds()))
    return InputError(f"{where} has only {kinds}. tfmill has no task for keypoints, skeletons or lines.")


def _usable(images: Sequence[AnnotatedImage], annotation: Annotation, scan: Scan) -> list[AnnotatedImage]:
    """Returns the images that are there and have a label, and accounts for the others."""
    usable = []
    unlabelled = []
    for image in images:
        if annotation == Annotation.CLASS and len(set(image.tags)) > 1:
            problem = f"{image.written} has several classes in {image.annotation_file}: {short_list(image.tags)}."
            raise InputError(f"{problem} To learn them all, set data.task=tagging.")
        if annotation == Annotation.CLASS and not (image.tags or image.problem):
            unlabelled.append(image.name)
        elif image.problem or not image.name:
            reason = f"{image.problem or 'no such file'} ({image.annotation_file})"
            scan.skipped.append((text.normalize_name(image.name or image.written), reason))
        else:
            usable.append(image)
    scan.leave_out(unlabelled, "no class is marked for it")
    return usable


def _report_unused_marks(images: Sequence[AnnotatedImage], annotation: Annotation, scan: Scan) -> None:
    unused = Counter[str]()
    for image in images:
        if annotation in _OF_WHOLE_IMAGES:
            unused.update(shape.kind for shape in image.shapes)
            continue
        is_mask = annotation == Annotation.MASK
        unused.update(shape.kind for shape in image.shapes if not (shape.bounds or (is_mask and shape.region)))
        unused.update(["labels of whole images"] * len(image.tags))
    for noun, count in unused.items():
        reason = f"its {noun} ({count:,}), since the {_NOUNS[annotation]} are learned"
        scan.parts_left_out.append(LeftOut(path=images[0].annotation_file, files=0, reason=reason))
    blank_count = sum(image.is_blank for image in images)
    if 2 * blank_count > len(images):
        finding = f"{counted(blank_count, 'images have')} no annotation, of {len(images):,}."
        scan.notes.append(f"{finding} Those count as showing nothing. Remove any that were not looked at yet.")
