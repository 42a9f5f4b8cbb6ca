"""Packs shapes into labels, and settles whether they were drawn on upright photos or on their stored pixels."""

from collections.abc import Sequence

from tfmill.base import counted, short_list
from tfmill.data.formats import boxes, orientation, outlines
from tfmill.data.formats.base import Scan
from tfmill.data.formats.common.annotated import AnnotatedImage, Shape
from tfmill.data.formats.orientation import Header
from tfmill.io import files


def mask_labels(images: Sequence[AnnotatedImage], paths: Sequence[str], scan: Scan) -> list[str]:
    """Returns each image's label for `outlines.read`.

    An object that has a box and no pixels is neither background nor known to fill its box, so that box is ignored.
    """
    labels = []
    unoutlined = []
    for image, turn in zip(images, _turns(images, _headers(images, paths), scan), strict=True):
        only_boxed = [shape for shape in image.shapes if shape.bounds and not shape.region]
        unoutlined += [shape.label for shape in only_boxed]
        regions: list[outlines.Region] = []
        regions += [outlines.rectangle(outlines.IGNORED, *shape.bounds) for shape in only_boxed if shape.bounds]
        regions += [shape.region for shape in image.shapes if shape.region]
        ignores_exif = turn != orientation.UPRIGHT
        labels.append(outlines.packed(regions, image.size, in_fractions=image.in_fractions, ignores_exif=ignores_exif))
    if unoutlined:
        finding = f"{counted(len(unoutlined), 'objects have')} a box and no outline"
        scan.notes.append(f"{finding} ({short_list(sorted(set(unoutlined)))}). The pixels in those boxes are ignored.")
    return labels


def box_labels(images: Sequence[AnnotatedImage], paths: Sequence[str], scan: Scan, needs_places: bool) -> list[str]:
    """Returns each image's label as `boxes.packed` writes it.

    Args:
        images: The images.
        paths: Their files.
        scan: Receives warnings.
        needs_places: Whether more than the boxes' classes is used. An image whose size contradicts the stated one
            then gets a `problem`.
    """
    headers = _headers(images, paths) if needs_places else [Header()] * len(images)
    labels = []
    for image, header, turn in zip(images, headers, _turns(images, headers, scan), strict=True):
        actual = header.upright_size if turn == orientation.UPRIGHT else header.stored_size
        width, height = image.size or actual or (1, 1)
        if needs_places and image.shapes and not (image.size or actual or image.in_fractions):
            image.problem = "its size is not stated, and cannot be read"
        elif actual and image.shapes and not outlines.is_same_shape((width, height), actual):
            image.problem = f"it is {actual[0]}x{actual[1]}, and its annotation is for {width}x{height}"
        labels.append(boxes.packed(_box(shape, width, height, turn) for shape in image.shapes if shape.bounds))
    return labels


def _box(shape: Shape, width: int, height: int, turn: int) -> boxes.Box:
    assert shape.bounds
    left, top, right, bottom = shape.bounds
    fractions = (left / width, top / height, right / width, bottom / height)
    left, top, right, bottom = orientation.upright_bounds(fractions, turn)
    return boxes.Box(shape.label, left, top, right, bottom, shape.is_crowd)


def _headers(images: Sequence[AnnotatedImage], paths: Sequence[str]) -> list[Header]:
    if all(image.in_fractions for image in images):
        return [Header()] * len(images)
    return list(files.map_concurrently(orientation.read_header, paths, paths[0]))


def _turns(images: Sequence[AnnotatedImage], headers: Sequence[Header], scan: Scan) -> list[int]:
    """Returns for each image the orientation that its shapes must be turned by.

    The stated size of a photo that lies on its side tells whether the tool heeded EXIF. That of a square or upside-down
    photo does not, so those follow the others. Today's tools all show photos upright, which is the default.
    """
    verdicts = [_ignores_exif(image, header) for image, header in zip(images, headers, strict=True)]
    evidence = set(verdicts) - {None}
    undecided = [
        image.name
        for image, header, verdict in zip(images, headers, verdicts, strict=True)
        if verdict is None and header.orientation != orientation.UPRIGHT and image.shapes
    ]
    if undecided and len(evidence) != 1:
        finding = f"EXIF turns {short_list(undecided, 3)}, and the sizes do not tell whether the labelling tool did."
        scan.notes.append(f"{finding} The shapes are taken to be on the upright photos.")
    return [
        header.orientation if verdict or (verdict is None and evidence == {True}) else orientation.UPRIGHT
        for header, verdict in zip(headers, verdicts, strict=True)
    ]


def _ignores_exif(image: AnnotatedImage, header: Header) -> bool | None:
    if not (image.size and header.stored_size and header.upright_size):
        return None
    fits_stored = outlines.is_same_shape(image.size, header.stored_size)
    fits_upright = outlines.is_same_shape(image.size, header.upright_size)
    return None if fits_stored == fits_upright else fits_stored
