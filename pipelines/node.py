"""Runs one TFX node in a Kubeflow task. Arguments: the step, the recipe, the state so far, a file for the new state."""

import json
import sys
from pathlib import Path

from tfx import types

from tfmill.components import step
from tfmill.core.base.errors import exiting
from tfmill.core.recipe import shipping
from tfmill.pipelines import dag


def main(name: str, recipe: str, state_in: str, state_out: str) -> None:
    state = json.loads(state_in)  # each channel's folder, and the run's id
    (node,) = (node for node in dag.nodes(shipping.unpack(recipe)) if node.id == name)
    inputs, outputs = ({key: [channel.type()] for key, channel in side.items()} for side in (node.inputs, node.outputs))
    artifact: types.Artifact
    for key, (artifact,) in inputs.items():
        artifact.uri = state[key]
        artifact.set_string_custom_property(step.RUN, state[step.RUN])
    node.executor_spec.executor_class().Do(inputs, outputs, node.exec_properties | {"recipe": recipe})
    for key, (artifact,) in outputs.items():
        state |= {key: artifact.uri, step.RUN: artifact.get_string_custom_property(step.RUN)}
    Path(state_out).parent.mkdir(parents=True, exist_ok=True)
    Path(state_out).write_text(json.dumps(state))


if __name__ == "__main__":
    with exiting():
        main(*sys.argv[1:])
