"""The report's sections, from what the steps recorded. Each yields nothing if its step did not run."""

import functools
import itertools
import json
import shlex
from collections.abc import Iterator

import numpy as np

from tfmill import tasks
from tfmill.base import counted, figures
from tfmill.config import space
from tfmill.data.quality.findings import Health
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.blocks import Block, Card, Code, Gallery, Table
from tfmill.store.records import Examples, Records
from tfmill.store.results import Converted, Evaluated, Examined, Searched, Trained
from tfmill.store.run import Run
from tfmill.store.summary import Summary, newest_first
from tfmill.tasks import charts, metrics
from tfmill.tasks.report import Results
from tfmill.training import label_issues

_LEAKS = 12
_LISTED = 50
_SUSPECTS = 30


class Sections:
    def __init__(self, run: Run, summary: Summary) -> None:
        self._run, self._summary = run, summary
        if data := run.result(Converted):
            self._records = Records.open(run.folder_of(Converted))
            self._task = tasks.restore(data)
            self._presenter = self._task.report

    def all(self) -> dict[str, list[Block]]:
        sections = {
            "Results": itertools.chain(self._slices(), self._results()),
            "What to try next": self._advice(),
            "Data": itertools.chain(self._data(), self._labels(), self._health()),
            "Search": self._search(),
            "Training": self._training(),
            "Batch scoring": self._inference(),
            "Use it": self._use(),
            "History": self._history(),
        }
        return {title: blocks for title, found in sections.items() if (blocks := list(found))}

    def _results(self) -> Iterator[Block]:
        if (scored := self._run.result(Evaluated)) and scored.scored_examples:
            with (self._run.folder_of(Evaluated) / Evaluated.COLUMNS).open("rb") as stream:
                columns = dict(np.load(stream))
            is_counted = ~columns.pop(Evaluated.IS_LEAK)
            columns, examples = metrics.rows(columns, is_counted), self._records.split(scored.split).where(is_counted)
            # Loaded on first use, as most tasks have all they need in the columns.
            model = functools.cache(lambda: SavedModelSession(self._run.folder_of(Trained) / Trained.MODEL))
            yield from self._presenter.results(
                Results(examples, columns, scored.details, lambda *request: model()(*request))
            )

    def _slices(self) -> Iterator[Block]:
        if not (scored := self._run.result(Evaluated)):
            return
        for column, own in itertools.groupby(scored.slices, lambda one: one.column):
            others = [name for name in scored.metrics if name != scored.metric]
            rows = [
                [one.value or "(empty)", f"{one.scored_examples:,}", one.shown(scored.metric), *map(one.shown, others)]
                for one in own
            ]
            yield Table(f"Scores by {column}", [column, "Examples", scored.metric, *others], rows)

    def _search(self) -> Iterator[Block]:
        if found := self._run.result(Searched):
            rows = [
                [
                    f"{at + 1}{' (best)' * (at == found.best)}",
                    space.shown(one.values),
                    "" if one.score is None else figures.share(one.score, found.examples),
                    "" if one.loss is None else f"{one.loss:.4g}",
                    *map(str, (one.epochs, one.outcome, one.seconds)),
                ]
                for at, one in enumerate(found.trials)
            ]
            header = ["Trial", "Settings", found.metric, "Loss", "Epochs", "Outcome", "Seconds"]
            yield Table(
                "Trials", header, rows, f"On {found.examples:,} validation examples, which the gate never scores."
            )

    def _inference(self) -> Iterator[Block]:
        if found := self._summary.inference:
            counts = [["scored", f"{found.scored:,}"], ["failed", f"{found.failed:,}"]]
            yield Table("The answers", [], [["model", found.model], ["table", found.table], *counts])

    def _advice(self) -> Iterator[Block]:
        scored, trained, settings = self._run.result(Evaluated), self._run.result(Trained), self._run.recipe.train
        if scored and scored.scored_examples and trained:
            rows = list(map(list, self._presenter.advice(self._records.split("train"), scored, trained, settings)))
            yield from [Table("The most promising first", ["Try", "Why"], rows)] * bool(rows)

    def _labels(self) -> Iterator[Block]:
        if not (trained := self._run.result(Trained)) or not self._run.recipe.health.labels:
            return
        found = label_issues.with_paths(trained.examined, self._records.split("train"))
        if shown := found.suspect_labels[:_SUSPECTS]:
            records = self._named([one.path for one in shown]).read()
            captions = ([f"labelled {one.label}", f"looks like {one.suggested}", one.path] for one in shown)
            note = f"{len(found.suspect_labels):,} in all, by a model that did not see them. {found.label_note}"
            yield Gallery("Suspect training labels", list(map(self._presenter.card, records, captions)), note)
        elif found.label_note:
            yield Table("Suspect training labels", [], [], found.label_note)
        if strays := found.no_class:
            note = f"{counted(len(strays), 'training images are')} unlike all the others."
            yield Gallery("Of no class?", self._cards(self._named(strays[:_SUSPECTS])), note)

    def _data(self) -> Iterator[Block]:
        if data := self._run.result(Converted):
            cards = self._cards(
                self._records.split(self._records.splits[0]).sample(self._task.spec.input.SAMPLES_SHOWN, 2**26)
            )
            counts = ", ".join(f"{count:,} {split}" for split, count in data.examples.items())
            yield Gallery("Samples, as the model gets them", cards, f"{counts}; {data.description}.")
        if skipped := self._summary.skipped:
            rows = [[entry["path"], entry["reason"]] for entry in skipped[:_LISTED]]
            yield Table("Skipped", ["Item", "Reason"], rows, f"{len(skipped):,} in all.")
        if left_out := self._summary.left_out:
            rows = [[entry["path"], f"{entry['files']:,}", entry["reason"]] for entry in left_out[:_LISTED]]
            total = counted(sum(entry["files"] for entry in left_out), "files")
            yield Table("Left out", ["Path", "Files", "Reason"], rows, f"{total} in all.")

    def _health(self) -> Iterator[Block]:
        if not self._run.result(Examined):
            return
        health = Health.read(self._run.folder_of(Examined) / Health.FILE)
        if leaks := health.leaks:
            cards, most = [], min(_LEAKS, self._task.spec.input.SAMPLES_SHOWN)
            for leak in leaks[:: max(1, len(leaks) // most)][:most]:
                ours, theirs = self._cards(self._named([leak.train, leak.eval]))
                caption = [f"{leak.similarity:.1%} alike", leak.train, leak.eval]
                cards.append(Card(caption, [*ours.images[-1:], *theirs.images[-1:]], theirs.audio))
            note = counted(len(leaks), "held-out examples (right) repeat a training example (left).")
            yield Gallery("Leaks", cards, f"{note} From most to least alike.")
        if conflicts := health.conflicts:
            rows = [[", ".join(one.sources[:4]), ", ".join(map(str, one.labels[:4]))] for one in conflicts[:_LISTED]]
            yield Table("Copies under different labels", ["Items", "Labels"], rows, f"{len(conflicts):,} in all.")
        if blank := health.blank + health.nearly_blank:
            yield Gallery("Blank, silent or nearly so", self._cards(self._named(blank[:4])), f"{len(blank):,} in all.")
        if counts := health.counts:
            names = sorted(first := next(iter(counts.values())), key=first.__getitem__)[:200]
            rows = [[name, *(f"{split[name]:,}" for split in counts.values())] for name in names]
            yield Table("Examples by class", ["Class", *counts], rows, "Smallest first.")
        yield Table("The files", [], list(map(list, health.facts().items())))
        if spans := [span.to_dict() for span in health.drift]:
            keys = [key for key in ("span", "examples", "share_change", "brightness", "contrast") if key in spans[-1]]
            rows = [[str(span.get(key, "")) for key in keys] for span in spans]
            yield Table("Drift between spans", [key.replace("_", " ") for key in keys], rows)

    def _training(self) -> Iterator[Block]:
        settings = self._summary.settings.items()
        yield Table("Settings", [], [[key, json.dumps(one, ensure_ascii=False)] for key, one in settings if one != ()])
        if trained := self._run.result(Trained):
            rows = [["model", trained.model], ["parameters", f"{trained.parameters:,}"]]
            rows += [["hyperparameters", space.shown(trained.hyperparameters)]] * bool(trained.hyperparameters)
            rows += [["chosen as", trained.reason]] * bool(trained.reason)
            if weights := trained.backbone:
                rows += [["revision", weights.revision or "not known"], ["licence", weights.licence or "not stated"]]
            rows += [["precision", trained.precision], ["strategy", trained.strategy]]
            yield Table("The model", [], rows + [["note", note] for note in trained.notes])
            epochs = trained.history
            names = [name for name in (epochs[0] if epochs else ()) if name not in ("epoch", "val_examples", "seconds")]
            count = epochs[-1].get("val_examples", 0) if epochs else 0
            watched = f"{count:,} held-out examples"
            for title, is_loss in (
                ((f"Loss; val_loss on {watched}", True), (f"Score on {watched}", False)) if epochs else ()
            ):
                series = {name: [row[name] for row in epochs] for name in names if name.endswith("loss") == is_loss}
                yield charts.curves(title, range(1, len(epochs) + 1), series)

    def _use(self) -> Iterator[Block]:
        if model := self._summary.model:
            file, name = self._task.spec.input.SAMPLE_FILE, self._task.spec.input.FILE_INPUT
            out = " --out answers" * self._task.model.WRITES_FILES
            yield Code("From a shell", f"tfmill predict {shlex.quote(model)} {file}{out}")
            yield Code(
                "From Python",
                f"import tensorflow as tf\n\nmodel = tf.saved_model.load({model!r})\n"
                f'print(model.signatures["serving_default"]({name}=tf.io.read_file({file!r})[None]))',
            )
            yield Code(
                "Through TF Serving",
                f"""printf '{{"instances": [{{"b64": "%s"}}]}}' "$(base64 -w0 {file})" |\n"""
                "  curl -d @- localhost:8501/v1/models/model:predict",
            )

    def _history(self) -> Iterator[Block]:
        if (metric := self._summary.metric) and metric in self._summary.metrics:
            earlier = itertools.islice(newest_first(self._run.workdir), 500)
            runs = [run for run in earlier if metric in run.metrics and run.status in ("pushed", "passed", "refused")]
            points = [(run.metrics[metric], run.status) for run in [*runs[49::-1], self._summary] if not run.error]
            if points:
                yield charts.history(metric, points)

    def _named(self, sources: list[str]) -> Examples:
        everything = self._records.everything
        return everything.take([everything.table["source"].index(source).as_py() for source in sources])

    def _cards(self, examples: Examples) -> list[Card]:
        columns = [examples.column(name) for name in (self._task.spec.target.LABEL_COLUMN, "source") if name]
        each = zip(examples.read(), *columns, strict=True)
        return [self._presenter.card(record, list(caption)) for record, *caption in each]
