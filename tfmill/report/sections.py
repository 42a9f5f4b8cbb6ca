"""The report's sections in their order, from what the steps recorded. The long ones have modules of their own."""

import itertools
import shlex
from collections.abc import Iterator

from tfmill.modalities.image.image_spec import BaseImageSpec
from tfmill.report import data_section, results_section, training_section
from tfmill.report.run_data import RunData
from tfmill.store.results import Converted
from tfmill.store.run import Run
from tfmill.store.summary import Summary, newest_first
from tfmill.tasks import charts
from tfmill.tasks.blocks import Block, Code, Table

_HISTORY_RUNS_READ = 500
_HISTORY_RUNS_SHOWN = 50


class Sections:
    """Makes the blocks of one run's report."""

    def __init__(self, run: Run, summary: Summary) -> None:
        self._run = run
        self._summary = summary
        converted = run.result(Converted)
        self._data = RunData(run, converted) if converted else None

    def all(self) -> dict[str, list[Block]]:
        """Returns each section's blocks by its title. A section whose step did not run is left out."""
        sections = {
            "Results": list(results_section.results(self._run, self._data)),
            "What to try next": list(results_section.advice(self._run, self._data)),
            "Data": list(data_section.blocks(self._run, self._summary, self._data)),
            "Search": list(training_section.search(self._run)),
            "Training": list(training_section.training(self._run, self._summary)),
            "Batch scoring": list(self._batch_inference()),
            "Use it": list(self._usage()),
            "History": list(self._history()),
        }
        return {title: blocks for title, blocks in sections.items() if blocks}

    def _batch_inference(self) -> Iterator[Block]:
        inference = self._summary.inference
        if inference:
            rows = [
                ["model", inference.model],
                ["table", inference.table],
                ["scored", f"{inference.scored:,}"],
                ["failed", f"{inference.failed:,}"],
            ]
            yield Table("The predictions", [], rows)

    def _usage(self) -> Iterator[Block]:
        model = self._summary.model
        if not (model and self._data):
            return
        task = self._data.task
        spec = task.spec.input
        takes_plain_files = not isinstance(spec, BaseImageSpec) or spec.decoding.takes_plain_files
        file = spec.SAMPLE_FILE if takes_plain_files else "image.tif"
        out_flag = " --out predictions" if task.model.WRITES_FILES or task.model.MAY_WRITE_FILES else ""
        yield Code("From a shell", f"tfmill predict {shlex.quote(model)} {file}{out_flag}")
        if not takes_plain_files:  # TensorFlow decodes no TIFF
            return
        yield Code(
            "From Python",
            f"import tensorflow as tf\n\nmodel = tf.saved_model.load({model!r})\n"
            f'print(model.signatures["serving_default"]({task.spec.input.FILE_INPUT}=tf.io.read_file({file!r})[None]))',
        )
        yield Code(
            "Through TF Serving",
            f"""printf '{{"instances": [{{"b64": "%s"}}]}}' "$(base64 -w0 {file})" |\n"""
            "  curl -d @- localhost:8501/v1/models/model:predict",
        )

    def _history(self) -> Iterator[Block]:
        """The gate's metric over the work folder's runs, from the oldest to this one."""
        metric = self._summary.metric
        if not metric or metric not in self._summary.metrics:
            return
        recent = itertools.islice(newest_first(self._run.workdir), _HISTORY_RUNS_READ)
        judged = [run for run in recent if metric in run.metrics and run.status in ("pushed", "passed", "refused")]
        shown = [*reversed(judged[:_HISTORY_RUNS_SHOWN]), self._summary]
        points = [(run.metrics[metric], run.status) for run in shown if not run.error]
        if points:
            yield charts.history(metric, points)
