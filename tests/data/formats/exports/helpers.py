"""What the tests of labelling tools' exports share."""

import json
from pathlib import Path

import pytest

from tests.making import put
from tfmill.base.questions import Ambiguous
from tfmill.config.settings import Data
from tfmill.data.formats import detect, fetch


def planned(path="data", answer=None, **settings):
    """Returns the plan and the scan. `answer` is a reading that a question offered."""
    data = Data(path, **settings).with_settings(answer.settings if answer else {})
    return detect.plan(fetch.tree(data, Path("scratch")), data, Path("scratch"))


def labels(path="data", answer=None, **settings):
    return {item.source: item.label for item in planned(path, answer, **settings)[1].items}


def readings(**settings):
    with pytest.raises(Ambiguous) as question:
        planned(**settings)
    return question.value.readings


def reasons(plan):
    return {entry["path"]: entry["reason"] for entry in plan.left_out}


def pixels_of(scan, name, number=0):
    """Returns where an item's mask has this class."""
    code = next(code for code, label in scan.legend.items() if label == name)
    return scan.reader(scan.items[number], None).mask == code


def put_json(name, content):
    return put(f"data/{name}", json.dumps(content))
