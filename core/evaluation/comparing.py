"""Runs an exported format on held-out examples, and holds it against the SavedModel."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tfmill.core.base import events, files
from tfmill.core.evaluation import scoring
from tfmill.core.exports.base import Format
from tfmill.core.formats.records import Examples
from tfmill.core.formats.served import Served
from tfmill.core.tasks.scorer import Check, Scorer
from tfmill.core.tasks.serving import Convertible

_AGREEMENT = 0.999
_BYTES_PER_EXAMPLE = 4096  # larger examples are checked in smaller numbers


def compare(
    name: str,
    format: Format,
    folder: Path,
    served: Served,
    serving: Convertible[Any],
    scorer: Scorer[Any],
    held_out: Examples,
    metric: str,
) -> dict[str, Any]:
    examples = held_out.sample(format.most_examples, max(2**23, format.most_examples * _BYTES_PER_EXAMPLE))
    batches = list(examples.batches(50))
    inputs = (serving.pixels(record) for batch in batches for record in batch.read())
    answers, agreed = format.run(folder, inputs), []
    parts: dict[str, dict[str, list[Any]]] = {"ours": defaultdict(list), "theirs": defaultdict(list)}
    with events.listener().progress(f"Checking {name}", len(examples)) as advance:
        for batch in batches:
            each = [serving.from_portable(next(answers)) for _ in range(len(batch))]
            ours = served("examples", {"examples": np.array(batch.read(), object)})
            theirs = {key: np.concatenate([one[key] for one in each]) for key in ours}
            agreed += serving.same_answers(ours, theirs)
            for side, outputs in (("ours", ours), ("theirs", theirs)):
                for column, values in scorer.score(outputs, batch, scorer.layout).items():
                    parts[side][column].append(values)
            advance(len(batch))
    reference, metrics = (
        scoring.measure(scorer, {column: np.concatenate(values) for column, values in side.items()})
        for side in parts.values()
    )
    agreement, lost = float(np.mean(agreed)), reference[metric] - metrics[metric]
    if format.is_lossy:
        allowed = max(serving.QUANTIZATION_LOSS[metric], 1 / len(examples))  # one example must not decide
        passed = lost <= allowed + 1e-9
        text = (
            f"{metric} {metrics[metric]:.4f} against the SavedModel's {reference[metric]:.4f} (may lose {allowed:.4f})"
        )
    else:
        passed = agreement >= _AGREEMENT
        text = f"the SavedModel's answer on {agreement:.2%} (at least {_AGREEMENT:.1%}), {metric} {metrics[metric]:.4f}"
    top = folder / format.file.partition("/")[0]
    size = sum(file.stat().st_size for file in (files.below(top).values() if top.is_dir() else [top]))
    check = Check(name, passed, f"{name}, {size / 1e6:.2f} MB, on {len(examples):,} examples: {text}")
    figures = {"bytes": size, "examples": len(examples), "agreement": agreement, "metrics": metrics}
    return {"file": f"assets.extra/{format.file}", **figures, "check": check._asdict()}
