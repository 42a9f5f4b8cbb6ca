"""Transform: tf.Transform over the training split. It writes the graph and its constants, and no float images."""

from pathlib import Path

from tfmill import tasks
from tfmill.base import events
from tfmill.components import step
from tfmill.components.transform import analysis
from tfmill.io.beam import beam_runner
from tfmill.store.records import Records
from tfmill.store.results import Converted, Transformed, Validated
from tfmill.store.reuse import Output


class Executor(step.Executor[Transformed]):
    def produce(self, examples: Output[Converted], anomalies: Output[Validated]) -> Output[Transformed]:
        task = tasks.restore(examples.result)

        def build(folder: Path) -> Transformed:
            records = Records.open(examples.folder)
            runner = beam_runner.for_any_graph(self.recipe.beam, Transformed.STEP)
            with events.listener().progress("Analyzing", None):
                constants = analysis.analyze(task.preprocessing, records, self.recipe, runner, folder)
            return Transformed(constants=constants)

        user_code = self.recipe.fingerprint_sections("transform")
        key = self.key(examples.result.content["train"], user_code, runs=task.code("preprocessing"))
        return self.obtain(key, build)


class Transform(step.Component):
    """Computes the preprocessing's constants, such as each channel's mean, over the training split.

    The function that `transform.preprocessing` names becomes part of the graph. No transformed examples are written:
    training and the SavedModel apply the preprocessing themselves.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.
        anomalies: From the ExampleValidator, so that only validated data is analyzed.

    Outputs:
        transform_graph: A folder that `tft.TFTransformOutput` can open.

    Example:
        transform = components.Transform(recipe, examples=examples, **validator.outputs)
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "anomalies")
