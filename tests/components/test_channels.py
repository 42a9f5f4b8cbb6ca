from pathlib import Path

import pytest

import tfmill
from tests.making import FAST, put
from tfmill import components
from tfmill.store.run import Run


@pytest.fixture
def channels():
    from tfmill.pipelines import dag

    recipe = tfmill.load_recipe(workdir="work")
    return recipe, {name: channel for node in dag.nodes(recipe) for name, channel in node.outputs.items()}


@pytest.mark.parametrize("name", ["module_file", "train_args", "nonsense", "schema", "steps"])
def test_an_argument_that_a_component_does_not_know_is_an_error(name, channels):
    recipe, outputs = channels
    with pytest.raises(tfmill.InputError, match=f"Trainer has no argument {name}.* It takes recipe, examples"):
        components.Trainer(
            recipe,
            examples=outputs["examples"],
            transform_graph=outputs["transform_graph"],
            **{name: outputs.get(name, 3)},
        )


def test_a_missing_recipe_or_channel_is_named(channels):
    recipe, outputs = channels
    with pytest.raises(tfmill.InputError, match="takes a recipe"):
        components.StatisticsGen(outputs["examples"])
    with pytest.raises(tfmill.InputError, match="Trainer needs the channel transform_graph"):
        components.Trainer(recipe, examples=outputs["examples"])


def test_all_outputs_of_a_step_may_be_passed_on_together(channels):
    recipe, outputs = channels
    inputs = {name: outputs[name] for name in ("examples", "model", "model_run", "blessing", "evaluation")}
    assert set(components.Exporter(recipe, **inputs).inputs) == {"examples", "model", "blessing"}


def test_a_channel_that_cannot_be_used_is_refused_by_name(channels):
    from tfmill.components import channels as opening
    from tfmill.store import given_model

    run = Run(channels[0], "1")
    theirs = put("theirs/a.txt", "").parent.resolve()
    with pytest.raises(tfmill.InputError, match="not the whole output of tfmill's Transform"):
        opening.open_input("transform_graph", theirs, run)
    with pytest.raises(tfmill.InputError, match="examples holds 2 artifacts"):
        opening.single_artifact("examples", [object(), object()])
    with pytest.raises(tfmill.InputError, match="neither a version that tfmill pushed"):
        given_model.version_at(theirs)


def test_a_refusal_is_marked_for_stock_components(rerun):
    import tensorflow_model_analysis as tfma

    from tfmill.store import lineage
    from tfmill.store.workdir import Workdir

    summary = rerun(FAST | {"gate.min.accuracy": 2})
    with lineage.opened(Workdir.at("work")) as store:
        infra, blessing, pushed = (
            store.get_artifacts_by_type(kind)[-1] for kind in ("InfraBlessing", "ModelBlessing", "PushedModel")
        )
    assert [artifact.custom_properties["blessed"].int_value for artifact in (infra, blessing)] == [0, 0]
    assert (list(Path(pushed.uri).iterdir()), pushed.custom_properties["pushed"].int_value) == ([], 0)
    assert not tfma.load_validation_result(summary["steps"]["Evaluator"]["folder"]).validation_ok
