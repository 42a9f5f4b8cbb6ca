"""The report's section "Data": samples, what was left out, label issues, and what DataHealth found."""

from collections.abc import Iterator

from tfmill.base import counted
from tfmill.data.quality.findings import Health
from tfmill.report.run_data import RunData
from tfmill.store.results import Examined, Trained
from tfmill.store.run import Run
from tfmill.store.summary import Summary
from tfmill.tasks.blocks import Block, Card, Gallery, Table
from tfmill.training import label_issues

# The most that is shown of each:
_MAX_ROWS = 50
_MAX_CLASSES = 200
_MAX_LABEL_ISSUES = 30
_MAX_LEAKS = 12
_MAX_BLANK = 4
_MAX_COPIES = 4
_MAX_SAMPLE_BYTES = 2**26

_DRIFT_KEYS = ("span", "examples", "share_change", "brightness", "contrast")


def blocks(run: Run, summary: Summary, data: RunData | None) -> Iterator[Block]:
    """Yields the section's blocks, as far as the steps ran that they come from."""
    if data:
        yield _samples(data)
    yield from _unused_files(summary)
    trained = run.result(Trained)
    if data and trained and run.recipe.health.labels:
        yield from _label_issues(trained, data)
    if data and run.result(Examined):
        yield from _health(Health.read(run.folder_of(Examined) / Health.FILE), data)


def _samples(data: RunData) -> Gallery:
    first_split = data.records.split(data.records.splits[0])
    cards = data.cards(first_split.sample(data.task.spec.input.SAMPLES_SHOWN, _MAX_SAMPLE_BYTES))
    counts = ", ".join(f"{count:,} {split}" for split, count in data.converted.examples.items())
    return Gallery("Samples, as the model gets them", cards, f"{counts}; {data.converted.description}.")


def _unused_files(summary: Summary) -> Iterator[Table]:
    if summary.skipped:
        rows = [[entry["path"], entry["reason"]] for entry in summary.skipped[:_MAX_ROWS]]
        yield Table("Skipped", ["Item", "Reason"], rows, f"{len(summary.skipped):,} in all.")
    if summary.left_out:
        rows = [[entry["path"], f"{entry['files']:,}", entry["reason"]] for entry in summary.left_out[:_MAX_ROWS]]
        total = counted(sum(entry["files"] for entry in summary.left_out), "files")
        yield Table("Left out", ["Path", "Files", "Reason"], rows, f"{total} in all.")


def _label_issues(trained: Trained, data: RunData) -> Iterator[Block]:
    issues = label_issues.with_paths(trained.examined, data.records.split("train"))
    suspects = issues.suspect_labels[:_MAX_LABEL_ISSUES]
    if suspects:
        records = data.by_source([suspect.path for suspect in suspects]).read()
        cards = []
        for record, suspect in zip(records, suspects, strict=True):
            caption = [f"labelled {suspect.label}", f"looks like {suspect.suggested}", suspect.path]
            cards.append(data.task.report.card(record, caption))
        note = f"{len(issues.suspect_labels):,} in all, by a model that did not see them. {issues.label_note}"
        yield Gallery("Suspect training labels", cards, note)
    elif issues.label_note:
        yield Table("Suspect training labels", [], [], issues.label_note)
    outliers = issues.no_class
    if outliers:
        note = f"{counted(len(outliers), 'training examples are')} unlike all the others."
        yield Gallery("Of no class?", data.cards(data.by_source(outliers[:_MAX_LABEL_ISSUES])), note)


def _health(health: Health, data: RunData) -> Iterator[Block]:
    if health.leaks:
        yield _leaks(health, data)
    if health.conflicts:
        yield _conflicting_labels(health)
    blank = health.blank + health.nearly_blank
    if blank:
        cards = data.cards(data.by_source(blank[:_MAX_BLANK]))
        yield Gallery("Blank, silent or nearly so", cards, f"{len(blank):,} in all.")
    if health.counts:
        yield _class_counts(health)
    yield Table("The files", [], [list(fact) for fact in health.facts().items()])
    if health.drift:
        yield _drift(health)


def _leaks(health: Health, data: RunData) -> Gallery:
    """Pairs from the whole range of similarity, evenly spaced."""
    shown = min(_MAX_LEAKS, data.task.spec.input.SAMPLES_SHOWN)
    stride = max(1, len(health.leaks) // shown)
    cards = []
    for leak in health.leaks[::stride][:shown]:
        training, held_out = data.cards(data.by_source([leak.train, leak.eval]))
        caption = [f"{leak.similarity:.1%} alike", leak.train, leak.eval]
        cards.append(Card(caption, [*training.images[-1:], *held_out.images[-1:]], held_out.audio))
    note = counted(len(health.leaks), "held-out examples (right) repeat a training example (left).")
    return Gallery("Leaks", cards, f"{note} From most to least alike.")


def _conflicting_labels(health: Health) -> Table:
    rows = [
        [", ".join(conflict.sources[:_MAX_COPIES]), ", ".join(map(str, conflict.labels[:_MAX_COPIES]))]
        for conflict in health.conflicts[:_MAX_ROWS]
    ]
    return Table("Copies under different labels", ["Items", "Labels"], rows, f"{len(health.conflicts):,} in all.")


def _class_counts(health: Health) -> Table:
    by_split = health.counts
    first_split = next(iter(by_split.values()))
    names = sorted(first_split, key=lambda name: first_split[name])[:_MAX_CLASSES]
    rows = [[name, *(f"{counts[name]:,}" for counts in by_split.values())] for name in names]
    return Table("Examples by class", ["Class", *by_split], rows, "Smallest first.")


def _drift(health: Health) -> Table:
    spans = [span.to_dict() for span in health.drift]
    keys = [key for key in _DRIFT_KEYS if key in spans[-1]]
    rows = [[str(span.get(key, "")) for key in keys] for span in spans]
    return Table("Drift between spans", [key.replace("_", " ") for key in keys], rows)
