"""`tfmill rollback`. TF Serving follows the highest version number, so going back means publishing a copy."""

from typing import TypedDict

from tfmill.api import history
from tfmill.base import InputError
from tfmill.io import files
from tfmill.store import lock, publishing, run, versions
from tfmill.store.scores import EvaluationScores
from tfmill.store.summary import Summary
from tfmill.store.versions import ModelCard, Version


class RolledBack(TypedDict):
    """The result of `tfmill.rollback`."""

    model: str  # the new version's folder
    version: int
    restored: int  # the version that it is a copy of


def rollback(location: files.Location | None, number: int | None) -> RolledBack:
    """Publishes a copy of version `number`, or of the previous one, and records that among the runs."""
    workdir = history.find_workdir(location)
    with lock.holding(workdir.root):
        publishing.recover(workdir)
        all_versions = versions.all_versions(workdir.serving)
        if all(version.is_removed for version in all_versions):
            raise InputError(f"{workdir.serving} holds no versions.")
        target = _version_to_restore(all_versions, number)
        card = _card_of_copy(target, all_versions)
        model_files = {name: file for name, file in files.list_files(target.folder).items() if name != card.FILE}
        copy = publishing.publish(workdir, model_files, card, target.provenance)
        _summary(target, copy, card).save(workdir)
    return {"model": str(copy.folder), "version": copy.number, "restored": target.number}


def _version_to_restore(all_versions: list[Version], number: int | None) -> Version:
    present = [version for version in all_versions if not version.is_removed]
    if number is None:
        target = versions.previous(present)
        problem = "There is no earlier version to go back to."
    else:
        target = next((version for version in present[:-1] if version.number == number), None)
        problem = f"There is no earlier version {number}."
    if not target:
        removed_numbers = [version.number for version in all_versions if version.is_removed]
        if number in removed_numbers:
            problem = f"Version {number} was removed by store.keep_versions."
        numbers = ", ".join(str(version.number) for version in present)
        raise InputError(f"{problem} The versions are: {numbers}.")
    damage = target.damage()
    if damage:
        raise InputError(damage, "Copy the file back, or name another version.")
    return target


def _card_of_copy(target: Version, all_versions: list[Version]) -> ModelCard:
    """It lists the models that are abandoned, so that no run pushes them again."""
    abandoned = set(all_versions[-1].card.rolled_back_from)
    abandoned.update(version.card.key for version in all_versions if version.number > target.number)
    abandoned.discard(target.card.key)
    return target.card.replace(
        pushed=run.now(), restores=target.number, rolled_back_from=sorted(abandoned), champion=None
    )


def _summary(target: Version, copy: Version, card: ModelCard) -> Summary:
    return Summary.part_of(
        EvaluationScores.part_of(card),
        versions.ModelInfo.part_of(card),
        card.data,
        run=run.new_id(),
        finished=card.pushed,
        model=str(copy.folder),
        settings=target.provenance.locations.recipe,
        format=Summary.FORMAT,
        status="rolled back",
        name=f"to version {target.number}",
    )
