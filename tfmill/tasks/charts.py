"""The report's charts, as SVG images whose text the browser sets, so that names in any script show."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfmill.base import text
from tfmill.modalities.previews import data_url
from tfmill.tasks.blocks import Chart

MOST_NUMBERED = 20  # classes whose matrix has room for numbers
_MOST_POINTS = 2000
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a $ in a class's name is a $
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_COLOURS = {"pushed": "#1a7f4b", "unchanged": "#1a7f4b", "passed": "#2563a8", "refused": "#c0392b"}


@contextlib.contextmanager
def _drawing(width: float, height: float) -> Iterator[Any]:
    import matplotlib.figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield matplotlib.figure.Figure((width, height), layout="constrained").subplots()


def _svg(axes: Any) -> str:
    stream = io.BytesIO()
    axes.figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return data_url("image/svg+xml", stream.getvalue())


def curves(title: str, epochs: Sequence[int], series: Mapping[str, Sequence[float]]) -> Chart:
    with _drawing(4.6, 2.8) as axes:
        for name, values in series.items():
            axes.plot(epochs, values, marker="o", markersize=3, label=name)
        axes.set_xlabel("epoch")
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.legend(frameon=False)
        return Chart(title, _svg(axes))


def history(metric: str, runs: Sequence[tuple[float, str]]) -> Chart:
    with _drawing(4.6, 2.8) as axes:
        axes.plot(range(1, len(runs) + 1), [score for score, _ in runs], color="#bbb", zorder=1)
        for status in dict.fromkeys(status for _, status in runs):
            points = [(at, score) for at, (score, its) in enumerate(runs, 1) if its == status]
            marker = "x" if status == "refused" else "o"
            axes.scatter(*zip(*points, strict=True), color=_COLOURS[status], marker=marker, label=status)
        axes.set(xlabel="run, oldest first", ylabel=metric)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=4)  # inside, it would look like a run
        return Chart("Score across runs", _svg(axes))


def fractions(
    title: str,
    note: str,
    axis_names: tuple[str, str],
    series: Mapping[str, Sequence[np.ndarray]],
    on_diagonal: bool = False,
) -> Chart:
    """Lines of one fraction against another. With `on_diagonal`, they are points that should lie on the diagonal."""
    with _drawing(4.6, 3.4) as axes:
        if on_diagonal:
            axes.plot([0, 1], [0, 1], color="#bbb", linestyle="--")
        lines = [axes.plot(*points, marker="o" if on_diagonal else "", markersize=4)[0] for points in series.values()]
        axes.set(xlabel=axis_names[0], ylabel=axis_names[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        if not on_diagonal:  # by hand, as it would leave out a name that starts with _
            axes.legend(lines, list(map(_short, series)), frameon=False, fontsize=8, loc="lower left")
        return Chart(title, _svg(axes), note)


def against_targets(targets: np.ndarray, predictions: np.ndarray) -> Chart:
    step = 1 + len(targets) // _MOST_POINTS
    with _drawing(4.6, 4.2) as axes:
        ends = [targets.min(), targets.max()]
        axes.plot(ends, ends, color="#bbb", linestyle="--")
        axes.scatter(targets[::step], predictions[::step], 9, alpha=0.5, linewidths=0)
        axes.set(xlabel="target", ylabel="prediction")
        note = "Right predictions lie on the line."
        if step > 1:
            note += f" One example in {step} is shown."
        return Chart("Predictions against targets", _svg(axes), note)


def _short(name: str) -> str:
    return text.printable(name if len(name) <= 18 else name[:17] + "…")


def confusion(matrix: np.ndarray, names: Sequence[str]) -> Chart:
    count = len(names)
    is_numbered = count <= MOST_NUMBERED
    side = max(3.6, 1.6 + count * (0.42 if is_numbered else 0.115))
    by_label = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    labels = list(map(_short, names))
    with _drawing(side, side) as axes:
        axes.imshow(
            np.sqrt(by_label), cmap="Blues", vmin=0, vmax=1, interpolation="none"
        )  # the root shows small fractions
        axes.set_xticks(range(count), labels, rotation=90, fontsize=9 if is_numbered else 7)
        axes.set_yticks(range(count), labels, fontsize=9 if is_numbered else 7)
        axes.set(xlabel="prediction", ylabel="label")
        for row, column in np.argwhere(matrix) if is_numbered else ():
            colour = "white" if by_label[row, column] > 0.35 else "black"
            axes.text(column, row, matrix[row, column], ha="center", va="center", fontsize=8, color=colour)
        least_width = int(side * 80) if count > 12 else 0
        return Chart("Confusion matrix", _svg(axes), "Shaded by the fraction of each label's examples.", least_width)
