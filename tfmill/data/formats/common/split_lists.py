"""The splits of annotated examples: those that lists name, which may overlap, and those without annotations."""

from collections.abc import Collection, Iterable, Mapping

from tfmill.base import counted
from tfmill.data.formats import splits
from tfmill.data.formats.base import Scan

WITHHELD = "no image of its split is annotated, so it cannot be scored"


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


def withheld(annotated_roles: Iterable[str]) -> set[str]:
    """Returns the held-out roles whose annotations were withheld, given the role of each example that has any."""
    return set(splits.ORDER[1:]).difference(annotated_roles)
