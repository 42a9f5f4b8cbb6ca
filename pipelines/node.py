"""Runs one TFX node in a Kubeflow task. Compiled specs name this module, and pass the arguments of `main`."""

import json
import sys
from pathlib import Path

from tfmill.base import signals, text
from tfmill.base.errors import exit_on_error
from tfmill.config import shipping
from tfmill.pipelines import failures
from tfmill.store.run import RUN, Run, new_id
from tfmill.workarounds import heap, lazy_imports


def main(step_name: str, packed_recipe: str, state_json: str, state_file: str) -> None:
    """Runs one step.

    Args:
        step_name: Such as Trainer.
        packed_recipe: From `shipping.pack`.
        state_json: What the task before wrote: the run's id, and the folder of each output so far.
        state_file: Where to write the state for the next task.
    """
    state = json.loads(state_json)
    run_id = state.setdefault(RUN, new_id())
    run = Run(shipping.unpack(packed_recipe), run_id)
    with signals.unwind_on_sigterm(), failures.recorded(run):
        with heap.freezing_imports(), lazy_imports.deferring():
            from tfmill.pipelines import dag  # and TFX, which may fail to load

        (node,) = (node for node in dag.nodes(run.recipe) if node.id == step_name)
        inputs = {}
        for name, channel in node.inputs.items():
            if channel.output_key in state:  # a spec that an older release compiled has fewer steps
                artifact = channel.type()
                artifact.uri = state[channel.output_key]
                inputs[name] = [artifact]
        outputs = {name: [channel.type()] for name, channel in node.outputs.items()}
        exec_properties = node.exec_properties | {"recipe": packed_recipe, RUN: run.id}
        node.executor_spec.executor_class().Do(inputs, outputs, exec_properties)

        state |= {name: artifact.uri for name, (artifact,) in outputs.items()}
        Path(state_file).parent.mkdir(parents=True, exist_ok=True)
        Path(state_file).write_text(text.json_without_placeholders(state))


if __name__ == "__main__":
    with exit_on_error():
        main(*sys.argv[1:])
