"""Asks the user at the terminal how the data is meant."""

import sys

from tfmill.base import events
from tfmill.base.questions import Ambiguous, Reading


def has_terminal() -> bool:
    """Returns whether someone can both see a question and answer it. `Console` points sys.stdout at stderr."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def ask(question: Ambiguous) -> Reading:
    """Shows the readings by number, and returns the one that the user chooses.

    Raises:
        Ambiguous: The same question, if the user answers with an empty line or ends the input.
    """
    listener = events.listener()
    listener.say(f"Question  {question.question}")
    readings = {str(number): reading for number, reading in enumerate(question.readings, 1)}
    for line in [*question.seen, *(f"[{number}] {reading.meaning}" for number, reading in readings.items())]:
        listener.add(line)
    while True:
        print(f"Answer    1 to {len(readings)}, or Enter to stop: ", end="", flush=True)
        answer = sys.stdin.readline().strip()
        if not answer:
            raise question
        if answer in readings:
            return readings[answer]
