import tfmill
from tests.making import class_folders


def test_evaluate_scores_any_data_by_class_name(pushed, cli):
    assert cli("evaluate", pushed.workdir, pushed.data, "--json").json["metrics"] == pushed.summary["metrics"]
    other = class_folders("other", ["stripes", "ring"], [("", 10)], seed=3, size=(36, 24), noise=5)
    result = tfmill.evaluate(pushed.summary["model"], other)
    assert (result["split"], result["details"]["recall.stripes"], result["metrics"]["accuracy"]) == ("all", 1, 0.5)
    assert tfmill.evaluate(pushed.workdir, other / "stripes")["metrics"]["accuracy"] == 1
    assert "does not know ring" in result["warnings"][0]
    assert "trained on 120 of these 120" in tfmill.evaluate(pushed.workdir, pushed.data, split="train")["warnings"][0]
