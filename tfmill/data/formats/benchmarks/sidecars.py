"""Finds each image's annotation file, which has the image's name and lies beside it or in a parallel folder."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tfmill.base import Unreadable, short_list, text
from tfmill.data.formats.base import Scan, Tree
from tfmill.data.formats.common import examples
from tfmill.data.formats.common.annotated import AnnotatedImage
from tfmill.data.formats.file_names import base_name, folder_distance, folder_of, stem, without_suffix
from tfmill.io import files

# Words that say what kind of file a folder holds, and not which examples.
_KIND_WORD = re.compile(
    r"(jpe?g|png)?(image|img)s?|photos|frames|data|annotations?|annots?|anns?|labels?|xmls?|txts?|yolo|voc"
    r"|segmentation(class|object)\w*"
)

_Place = tuple[str, ...]


class Sidecars(NamedTuple):
    """Which annotation file belongs to which image. All are names in the tree.

    Attributes:
        of_image: Each annotated image's file.
        orphans: Files without an image, in folders whose other files have one.
        ambiguous: Files that fit several images equally well, with those images.
    """

    of_image: dict[str, str]
    orphans: list[str]
    ambiguous: dict[str, list[str]]

    def read(
        self, roles: Mapping[str, str], parse: Callable[[AnnotatedImage], None], tree: Tree
    ) -> list[AnnotatedImage]:
        """Returns those images that have a file, with what it says.

        Args:
            roles: The role of each image that is to be read.
            parse: Fills in an image from its annotation file. If it raises `Unreadable`, the image gets a problem.
            tree: The data set's files.
        """

        def read_one(name: str) -> AnnotatedImage:
            image = AnnotatedImage(self.of_image[name], name, role=roles[name], name=name)
            try:
                parse(image)
            except Unreadable as reason:
                image.shapes = []
                image.problem = str(reason)
            return image

        return list(files.map_concurrently(read_one, filter(self.of_image.__contains__, roles), tree.root))

    def report_ambiguous(self, scan: Scan) -> set[str]:
        """Skips the images that cannot be told apart by their annotation file's name, and returns them."""
        for file, images in self.ambiguous.items():
            scan.used.add(file)
            for image in images:
                examples.skip(image, f"{file} could belong to any of {short_list(images)}", scan)
        return {image for images in self.ambiguous.values() for image in images}

    def report_orphans(self, scan: Scan, is_annotation: Callable[[str], bool] = bool) -> None:
        """Skips the annotation files whose images are missing, unless a list's row for the image is skipped already."""
        reported = {_stem(name) if examples.is_image(name) else name.casefold() for name, _ in scan.skipped}
        for file in self.orphans:
            if _stem(file) in reported:
                scan.used.add(file)
            elif is_annotation(file):
                examples.skip(file, "it has no image of its name", scan)


def match(images: Iterable[str], sidecars: Sequence[str]) -> Sidecars:
    """Matches sidecar files to images of the same name and place: labels/train/a.txt to images/train/a.jpg.

    A folder of files may also be flatter than the images' folders, as Annotations/a.xml is for images/cat/a.jpg.
    """
    stems = set(map(_stem, sidecars))
    named_alike = [image for image in images if _stem(image) in stems]
    by_place = defaultdict(list)
    for image in named_alike:
        by_place[_place(folder_of(image)), _stem(image)].append(image)
    candidates = {file: _closest(file, by_place.get(_key(file), [])) for file in sidecars}

    taken = {image for found in candidates.values() for image in found}
    parallel_folders = {folder_of(file) for file, found in candidates.items() if found}
    below = _by_enclosing_place(image for image in named_alike if image not in taken)
    candidates |= {file: below.get(_key(file), []) for file in sidecars if folder_of(file) not in parallel_folders}

    pairs = [(found[0], file) for file, found in candidates.items() if len(found) == 1]
    of_image = dict(sorted(pairs, key=lambda pair: _distance(*pair), reverse=True))  # an image's closest file wins
    matched_folders = set(map(folder_of, of_image.values()))
    return Sidecars(
        of_image=dict(sorted(of_image.items())),
        orphans=[file for file, found in candidates.items() if not found and folder_of(file) in matched_folders],
        ambiguous={file: found for file, found in candidates.items() if len(found) > 1},
    )


def _stem(name: str) -> str:
    return stem(text.normalize_name(name))


def _key(file: str) -> tuple[_Place, str]:
    return _place(folder_of(file)), _stem(file)


@functools.lru_cache(maxsize=4096)
def _place(folder: str) -> _Place:
    """Returns ("train",) for train/images, labels/train and train_annotations alike."""
    words = re.findall(r"[^\W_]+", text.normalize_name(folder).casefold())
    return tuple(word for word in words if not _KIND_WORD.fullmatch(word))


def _by_enclosing_place(images: Iterable[str]) -> dict[tuple[_Place, str], list[str]]:
    by_place = defaultdict(list)
    for image in images:
        place = _place(folder_of(image))
        for length in range(len(place)):
            by_place[place[:length], _stem(image)].append(image)
    return by_place


def _distance(image: str, file: str) -> tuple[int, bool]:
    differs_in_case = without_suffix(base_name(image)) != without_suffix(base_name(file))
    return folder_distance(image, file), differs_in_case


def _closest(file: str, images: list[str]) -> list[str]:
    if len(images) < 2:
        return images
    least = min(_distance(image, file) for image in images)
    return [image for image in images if _distance(image, file) == least]
