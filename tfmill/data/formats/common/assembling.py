"""Makes a scan of annotated images: chooses the type of annotation, and accounts for every image and shape."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tfmill.base import InputError, counted, short_list, text
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import annotations, outlines, splits, tag_lists
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Item, Scan, Tree
from tfmill.data.formats.common import geometry, split_lists
from tfmill.data.formats.common.annotated import AnnotatedImage, Contents, Kind
from tfmill.data.formats.drawn.locating import ImageLocator
from tfmill.store.plan import LeftOut

ANNOTATIONS = (Annotation.MASK, Annotation.BOXES, Annotation.CLASS, Annotation.TAGS)  # that these formats can give
_OF_WHOLE_IMAGES = (Annotation.CLASS, Annotation.TAGS)
_NOUNS = {Annotation.MASK: "outlines", Annotation.BOXES: "boxes", Annotation.CLASS: "class", Annotation.TAGS: "tags"}


def scan_of(contents: Contents, tree: Tree, data: Data) -> Scan:
    """Completes the contents' scan.

    Raises:
        Ambiguous: If the data has several types of annotation, and the recipe asks for none.
        InputError: If nothing can be learned from it, or it lists an image twice.
    """
    scan = contents.scan
    contents.images = _without_withheld(_with_split_lists(_each_once(contents.images), tree, data, scan), scan)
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
    scan.leave_out(tree.images, contents.unlisted_reason)
    if tree.focus:
        others = (name for name in tree.names if name.lower().endswith((".json", ".xml")))
        scan.leave_out(others, f"data.path points at {tree.focus}")
    scan.annotation = annotation
    scan.labels_from = f"the {_NOUNS[annotation]} in {scan.labels_from}"
    if annotation == Annotation.MASK:
        return outlines.as_segmentation(scan, scan.classes)
    scan.classes = _classes(images, annotation, scan.classes)
    return scan


def _each_once(images: Sequence[AnnotatedImage]) -> list[AnnotatedImage]:
    unique: dict[object, AnnotatedImage] = {}
    for image in images:
        first = unique.setdefault(image.name or (image.annotation_file, image.written), image)
        if first is image or not image.name:
            continue
        if (first.shapes, first.tags, first.role) != (image.shapes, image.tags, image.role):
            places = " and in ".join(dict.fromkeys([first.annotation_file, image.annotation_file]))
            what = "with different annotations" if first.role == image.role else "in different splits"
            raise InputError(f"{image.name} is listed twice, {what}, in {places}. Remove one, or point at one file.")
    return list(unique.values())


def _with_split_lists(images: list[AnnotatedImage], tree: Tree, data: Data, scan: Scan) -> list[AnnotatedImage]:
    """Where the format gives no splits, lists such as train.txt and val.txt may."""
    lists = [name for name in tree.names if name.lower().endswith(".txt") and tree.roles.of_last_part(name)]
    if not lists or any(image.role for image in images):
        return images
    locator = ImageLocator(tree, data, ())
    listed: dict[str, set[str]] = defaultdict(set)
    for name in lists:
        lines = [line.strip() for line in text.read_text(tree.path(name), data.encoding).split("\n")]
        listed[tree.roles.of_last_part(name)].update(filter(None, locator.locate(lines, name, "")))
    if not (listed["eval"] or listed["test"]):
        return images
    scan.used.update(lists)
    scan.splits_from = short_list(lists)
    roles = split_lists.roles_of(listed, scan)
    unlisted = {image.name for image in images if listed["train"] and image.name and image.name not in roles}
    scan.leave_out(unlisted, "in none of the lists of splits")
    return [replace(image, role=roles.get(image.name, "")) for image in images if image.name not in unlisted]


def _without_withheld(images: list[AnnotatedImage], scan: Scan) -> list[AnnotatedImage]:
    """A held-out split in which nothing is marked has had its annotations withheld."""
    marked_roles = {image.role for image in images if not image.is_blank or image.problem}
    withheld = {"eval", "test"} - marked_roles
    reason = "no image of its split is annotated, so it cannot be scored"
    scan.leave_out((image.name for image in images if image.role in withheld), reason)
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
    readings = []
    if Annotation.MASK in fitting:
        readings.append(annotations.reading_as(Annotation.MASK, "a class for each pixel, from the outlines"))
    if fitting[-1] in _OF_WHOLE_IMAGES:
        readings.append(annotations.reading_as(fitting[-1], "what each image as a whole is marked with"))
    else:
        readings.append(annotations.reading_as(Annotation.TAGS, "which kinds of object each image shows"))
    nouns = ["labels of whole images" if one in _OF_WHOLE_IMAGES else _NOUNS[one] for one in fitting]
    question = f"{tree.shown} has {' and '.join(nouns)}. Which is to be learned?"
    if Annotation.BOXES in fitting:
        question += " The boxes are data for the task detection, which tfmill does not have yet."
    labels = {"tags": [tag for image in images for tag in image.tags]}
    for image in images:
        for shape in image.shapes:
            labels.setdefault(shape.kind, []).append(shape.label)
    seen = [f"{noun} ({len(names):,}): {short_list(sorted(set(names)))}" for noun, names in labels.items() if names]
    return Ambiguous(question, readings, seen)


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


def _classes(images: Sequence[AnnotatedImage], annotation: Annotation, stated_order: Sequence[str]) -> list[str]:
    if annotation == Annotation.BOXES:
        names = {shape.label for image in images for shape in geometry.boxed(image)}
    else:
        names = {tag for image in images for tag in image.tags}
    ordered = dict.fromkeys([*stated_order, *sorted(names, key=text.natural_sort_key)])
    return [name for name in ordered if name in names]
