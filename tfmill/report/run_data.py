"""A run's records and task, as the report's sections need them."""

from tfmill import tasks
from tfmill.store.records import Examples, Records
from tfmill.store.results import Converted
from tfmill.store.run import Run
from tfmill.tasks.blocks import Card


class RunData:
    """The data set that a run converted, with its task."""

    def __init__(self, run: Run, converted: Converted) -> None:
        self.converted = converted
        self.records = Records.open(run.folder_of(Converted))
        self.task = tasks.restore(converted)

    def by_source(self, sources: list[str]) -> Examples:
        """Returns the examples of these names, in this order."""
        everything = self.records.everything
        return everything.take([everything.table["source"].index(source).as_py() for source in sources])

    def cards(self, examples: Examples) -> list[Card]:
        """Returns a card for each example, with its label and its name as the caption."""
        columns = [examples.column(name) for name in (self.task.spec.target.LABEL_COLUMN, "source") if name]
        captioned = zip(examples.read(), *columns, strict=True)
        return [self.task.report.card(record, caption) for record, *caption in captioned]
