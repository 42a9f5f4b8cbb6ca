"""The report's sections, from what the steps recorded. Each yields nothing if its step did not run."""

import itertools
import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfmill.core import tasks
from tfmill.core.base import files
from tfmill.core.formats import charts
from tfmill.core.formats.blocks import Block, Card, Code, Gallery, Table
from tfmill.core.formats.records import Examples, Records
from tfmill.core.formats.served import Served
from tfmill.core.store import summary
from tfmill.core.store.workdir import Workdir

_SAMPLES = 12
_PICTURES = 16
_LISTED = 50


class Sections:
    def __init__(self, result: summary.Summary, recorded: Mapping[str, Any]) -> None:
        self._result = result
        self._folders = {step: files.path(record["folder"]) for step, record in recorded.items()}
        self._infos = {step: record["info"] for step, record in recorded.items()}
        if "ExampleGen" in recorded:
            self._records = Records.open(self._folders["ExampleGen"])
            task, layout = tasks.restore(self._records.description)
            self._presenter = task.presenter(layout)

    def all(self) -> dict[str, list[Block]]:
        sections = {
            "Results": self._results(),
            "Data": itertools.chain(self._data(), self._health()),
            "Training": self._training(),
            "Use it": self._use(),
            "History": self._history(),
        }
        return {title: blocks for title, found in sections.items() if (blocks := list(found))}

    def _results(self) -> Iterator[Block]:
        if scored := self._infos.get("Evaluator"):
            with (self._folders["Evaluator"] / "scores.npz").open("rb") as stream:
                columns = dict(np.load(stream))

            def model(signature: str, inputs: Mapping[str, Any]) -> Any:
                if not loaded:
                    loaded.append(Served(files.path(self._result["candidate"])))
                return loaded[0](signature, inputs)

            loaded: list[Served] = []  # on first use, as most tasks have all they need in the columns
            yield from self._presenter.results(self._records.split(scored["split"]), columns, scored["details"], model)

    def _data(self) -> Iterator[Block]:
        if "ExampleGen" in self._infos:
            sample = self._records.split(self._records.splits[0]).sample(_PICTURES, 2**26)
            cards = self._cards(sample)
            counts = ", ".join(f"{count:,} {split}" for split, count in self._result["examples"].items())
            note = f"{counts}; {self._records.description['description']}."
            yield Gallery(
                "Samples, as the model gets them",
                cards[: 4 if cards[0].sound else 6 if cards[0].pictures[1:] else None],
                note,
            )
        if skipped := self._result["skipped"]:
            rows = [[entry["path"], entry["reason"]] for entry in skipped[:_LISTED]]
            yield Table("Skipped", ["Item", "Reason"], rows, f"{len(skipped):,} in all.")

    def _health(self) -> Iterator[Block]:
        if "DataHealth" not in self._folders:
            return
        health = files.read_json(self._folders["DataHealth"] / "health.json")
        if leaks := health["leaks"]:
            cards = []
            for leak in leaks[:: max(1, len(leaks) // _SAMPLES)][:_SAMPLES]:
                ours, theirs = self._cards(self._named([leak["train"], leak["eval"]]))
                caption = [f"{leak['similarity']:.1%} alike", leak["train"], leak["eval"]]
                cards.append(Card(caption, [*ours.pictures[-1:], *theirs.pictures[-1:]], theirs.sound))
            note = (
                f"{len(leaks):,} held-out examples (right) repeat a training example (left). From most to least alike."
            )
            yield Gallery("Leaks", cards[:4] if cards[0].sound else cards, note)
        if conflicts := health["conflicts"]:
            rows = [[", ".join(one["sources"][:4]), ", ".join(one["labels"][:4])] for one in conflicts[:_LISTED]]
            yield Table("Copies under different labels", ["Items", "Labels"], rows, f"{len(conflicts):,} in all.")
        if blank := health["blank"] + health["nearly_blank"]:
            yield Gallery("Blank, silent or nearly so", self._cards(self._named(blank[:4])), f"{len(blank):,} in all.")
        if counts := health.get("counts"):
            names = sorted(health["classes"], key=next(iter(counts.values())).get)[:200]
            rows = [[name, *(f"{split[name]:,}" for split in counts.values())] for name in names]
            yield Table("Examples by class", ["Class", *counts], rows, "Smallest first.")
        kinds = [kind for kind in ("sizes", "formats", "seconds", "rates", "alphabet") if kind in health]
        rows = [
            [kind, ", ".join(f"{key.replace(' ', 'space')}: {n:,}" for key, n in health[kind].items())]
            for kind in kinds
        ]
        yield Table("The files", [], rows)
        if spans := health["drift"]:
            keys = [key for key in ("span", "examples", "share_change", "brightness", "contrast") if key in spans[-1]]
            yield Table(
                "Drift between spans",
                [key.replace("_", " ") for key in keys],
                [[str(s.get(key, "")) for key in keys] for s in spans],
            )

    def _training(self) -> Iterator[Block]:
        settings = self._result["settings"]
        yield Table(
            "Settings",
            [],
            [[key, json.dumps(value, ensure_ascii=False)] for key, value in settings.items() if value != ()],
        )
        if trained := self._infos.get("Trainer"):
            rows = [
                [key, f"{trained[key]:,}" if key == "parameters" else trained[key]]
                for key in ("model", "parameters", "precision", "strategy")
            ]
            yield Table("The model", [], rows + [["note", note] for note in trained["notes"]])
            epochs = trained["history"]
            names = [name for name in (epochs[0] if epochs else ()) if name not in ("epoch", "seconds")]
            for title, is_loss in (("Loss", True), ("Score on a held-out sample", False)) if epochs else ():
                series = {name: [row[name] for row in epochs] for name in names if name.endswith("loss") == is_loss}
                yield charts.curves(title, [row["epoch"] for row in epochs], series)

    def _use(self) -> Iterator[Block]:
        if model := self._result["model"]:
            file, name = self._presenter.SAMPLE_FILE, self._presenter.FILE_INPUT
            out = " --out restored" * ("image_bytes" in self._infos["Evaluator"]["signatures"]["examples"]["outputs"])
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
        if metric := self._result["metric"]:
            earlier = itertools.islice(summary.newest_first(Workdir.at(self._result["workdir"])), 500)
            runs = [
                run for run in earlier if metric in run["metrics"] and run["status"] in ("pushed", "passed", "refused")
            ]
            points = [
                (run["metrics"][metric], run["status"])
                for run in [*runs[49::-1], self._result]
                if run["status"] != "failed"
            ]
            if points:
                yield charts.history(metric, points)

    def _named(self, sources: list[str]) -> Examples:
        everything = self._records.everything
        return everything.take([everything.table["source"].index(source).as_py() for source in sources])

    def _cards(self, examples: Examples) -> list[Card]:
        columns = [examples.column(name) for name in (self._presenter.LABEL, "source") if name]
        return [
            self._presenter.card(record, list(caption))
            for record, *caption in zip(examples.read(), *columns, strict=True)
        ]
