"""What lineage and the list of runs say of a version that `store.keep_versions` removed."""

import shutil

import tfmill
from tfmill.store import pruning
from tfmill.store.workdir import Workdir


def test_a_removed_version_keeps_its_lineage_and_is_marked_among_the_runs(serving):
    before = tfmill.lineage("work")
    shutil.copytree("work/serving/1", "work/serving/2")
    tfmill.rollback("work", version=1)
    tfmill.rollback("work", version=1)
    tfmill.rollback("work", version=3)  # a copy of a copy
    pruning.prune(Workdir.at("work"), keep=1)
    assert tfmill.lineage("work/serving/1") == before | {"removed": True}
    assert tfmill.lineage("work")["run"] == before["run"]
    assert [run["version_removed"] for run in tfmill.runs("work")] == [True, False, True, False]
    uses = tfmill.lineage("work", file="data/train/bars/bars-train0-0.png")["versions"]
    assert [use["version"] for use in uses if use["trained_on"]] == [1, 3, 4, 5]
