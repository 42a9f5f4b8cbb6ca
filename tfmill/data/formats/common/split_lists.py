"""The splits of images that lists or a configuration name. The lists may overlap, and may not cover all images."""

from collections.abc import Collection, Mapping

from tfmill.base import counted
from tfmill.data.formats import splits
from tfmill.data.formats.base import Scan


def roles_of(listed: Mapping[str, Collection[str]], scan: Scan) -> dict[str, str]:
    """Returns the role of each listed image, given the images of each role. One in training is never held out."""
    roles: dict[str, str] = {}
    for role in splits.ORDER:
        roles = dict.fromkeys(listed.get(role, ()), role) | roles
    held_out = {image for role in splits.ORDER[1:] for image in listed.get(role, ())}
    if leaked := held_out.intersection(listed.get("train", ())):
        scan.notes.append(
            f"{counted(len(leaked), 'images are')} listed both for training and as held out, such as {min(leaked)}. "
            "Such an image counts as listed for training alone."
        )
    return roles
