import shutil
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.making import FAST, NET, NET_HELPER, put


@pytest.mark.slow
def test_lineage_tells_what_made_each_version_and_where_a_span_or_file_went(cli):
    def run(**overrides):
        settings = FAST | {"train.model": "net.py:build", "train.learning_rate": 0.01, "gate.tolerance": 1}
        return tfmill.run(
            "data", workdir="work", settings=settings | {"data.settle_seconds": 0, "data.window": 1} | overrides
        )

    def uses(**data):
        """For each version: its number, the examples trained on, and those scored on."""
        return [tuple(use.values()) for use in tfmill.lineage("work", **data)["versions"]]

    put("net.py", NET)
    put("helper.py", NET_HELPER)
    making.class_folders("data/2027-01-01")
    refused = run(**{"gate.min.accuracy": 2})
    first = run()
    making.class_folders("data/2027-02-01", seed=1)
    put("helper.py", NET_HELPER + "# edited")
    second = run(**{"train.warm_start": True})
    tfmill.rollback("work")
    shutil.rmtree("work/steps")

    v1, v2, v3 = (tfmill.lineage(f"work/serving/{number}") for number in (1, 2, 3))
    made_in = {step["step"]: step["made_in"] for step in v1["steps"]}
    assert (v1["run"], made_in["Trainer"], made_in["Evaluator"]) == (first["run"], refused["run"], first["run"])
    assert (v2["run"], v2["data"]["fingerprint"]) == (second["run"], second["fingerprint"])
    assert (v2["spans"], v2["started_from"]) == (["2027-02-01"], 1)
    assert [v1["code"][name] == v2["code"][name] for name in ("tfmill", "net.py:build")] == [True, False]
    assert (v3["restores"], v3["steps"], v3["spans"]) == (1, v1["steps"], ["2027-01-01"])
    assert f"reused from run {refused['run']}" in cli("lineage", "work").out

    assert uses(span="2027-01-01") == [(1, 120, 36), (2, 120, 0), (3, 120, 36)]
    assert uses(span="2027-02-01") == [(2, 120, 36)]
    file = next(Path("data/2027-02-01/test/dots").iterdir())
    moved = file.rename("elsewhere.png")
    assert uses(file=file) == uses(file=file.relative_to("data")) == uses(file=moved) == [(2, 0, 1)]
    assert uses(file=put("other.png", making.noise(0))) == []
    assert cli("lineage", "work", "--span", "2027-02-01", "--json").json["versions"][0]["version"] == 2
    assert "Did you mean 2027-0" in cli("lineage", "work", "--span", "2027-03-01").err
    assert cli("lineage", "work", "--file", "never.png").status == 2


def test_a_rebuilt_output_is_not_called_reused_and_a_missing_record_is_named(serving):
    shutil.copytree("work/serving/1", "copy/of/1")
    with pytest.raises(tfmill.InputError, match="outside the work folder"):
        tfmill.lineage("copy/of/1")
    for folder in ("serving", "steps/Transform"):
        shutil.rmtree(f"work/{folder}")
    again = tfmill.run("data", workdir="work", settings=FAST)["run"]
    is_new = {step["step"]: step["made_in"] == again for step in tfmill.lineage("work")["steps"]}
    assert (is_new["Transform"], is_new["Trainer"]) == (True, False)
    shutil.rmtree("work/tfx")
    with pytest.raises(tfmill.InputError, match="no record of the push of version 2"):
        tfmill.lineage("work")
