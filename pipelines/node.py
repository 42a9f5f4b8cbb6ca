"""Runs one TFX node in a Kubeflow task. Arguments: the step, the recipe, the state so far, a file for the new state."""

import json
import sys
from pathlib import Path

from tfmill.base import signals, text
from tfmill.base.errors import exiting
from tfmill.config import shipping
from tfmill.pipelines import failures
from tfmill.store.run import RUN, Run, new_id
from tfmill.workarounds import heap


def main(name: str, recipe: str, state_in: str, state_out: str) -> None:
    state = json.loads(state_in)  # each channel's folder, and the run's id
    run = Run(shipping.unpack(recipe), state.setdefault(RUN, new_id()))
    with signals.unwinding(), failures.recorded(run):
        with heap.loading():
            from tfmill.pipelines import dag  # and TFX, which may fail to load

        (node,) = (node for node in dag.nodes(run.recipe) if node.id == name)
        wired = {
            key: one for key, one in node.inputs.items() if one.output_key in state
        }  # older specs have fewer steps
        inputs, outputs = ({key: [one.type()] for key, one in side.items()} for side in (wired, node.outputs))
        for key, (artifact,) in inputs.items():
            artifact.uri = state[wired[key].output_key]
        node.executor_spec.executor_class().Do(inputs, outputs, node.exec_properties | {"recipe": recipe, RUN: run.id})
        state |= {key: artifact.uri for key, (artifact,) in outputs.items()}
        Path(state_out).parent.mkdir(parents=True, exist_ok=True)
        Path(state_out).write_text(text.inert_json(state))


if __name__ == "__main__":
    with exiting():
        main(*sys.argv[1:])
