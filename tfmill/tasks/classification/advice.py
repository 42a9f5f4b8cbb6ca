"""What to try next with a classifier."""

from collections.abc import Iterator

from tfmill.base import counted
from tfmill.config.settings import Train
from tfmill.models.model_selection import FAST, suitable
from tfmill.store.records import Examples
from tfmill.store.results import Evaluated, Trained
from tfmill.tasks.classification.layout import OfClasses

_GOOD = 0.98
_WIDE = 0.1  # of an interval


def steps(
    layout: OfClasses, train: Examples, scored: Evaluated, trained: Trained, settings: Train
) -> Iterator[list[str]]:
    things = "pictures" if layout.picture_bits() else "clips"
    suspects = trained.examined.suspects
    if doubted := len({*(one.digest for one in suspects), *trained.examined.strays}):
        yield [
            "Check the doubtful training images",
            f"{counted(doubted, 'images')} may be mislabelled or stray; see Data.",
        ]
    if scored.metrics[scored.metric] < _GOOD:
        model = suitable(layout, len(train))[0]
        if not trained.backbone and model != FAST:
            yield [f"--set train.model={model}", "On such data a pretrained model is usually much better."]
        recalls = {name: scored.details[key] for name in layout.classes if (key := f"recall.{name}") in scored.details}
        weakest = min(recalls, key=recalls.__getitem__)
        have = counted(int(layout.counts(train)[layout.ids[weakest]]), f"training {things}")
        yield [f"Add {things} of {weakest}", f"It has the lowest recall, {recalls[weakest]:.0%}, from {have}."]
        if settings.preset != "best":
            yield ["--set train.preset=best", "It looks more closely, so it trains and answers more slowly."]
        if trained.backbone and not trained.history:
            yield [
                "--set train.freeze=false",
                "Fine-tuning was not tried. It can help where images are unlike photos.",
            ]
        if trained.view and trained.view.spots and (train.column("source_width") > 1.5 * layout.shape[1]).mean() > 0.5:
            yield ["Raise data.image_size, or crop the images", "Small spots matter here, and were shrunk."]
    low, high = scored.intervals.get(scored.metric, (0, 0))
    if high - low > _WIDE:
        yield [f"Hold out more {things}", f"The score is known only roughly: {scored.shown(scored.metric)}."]
