"""What a run does while it loads its libraries, which only a fresh process shows."""

import sys

import pytest

from tests.making import FAST_FLAGS, class_folders, put
from tests.processes import call

pytestmark = pytest.mark.slow

SCRIPT = """
import os, sys
from tfmill import cli
from tfmill.workarounds import lazy_imports

def note_who_writes(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".tfrecord") and os.getpid() != parent:
        open("a child converted", "w").close()

parent = os.getpid()
sys.addaudithook(note_who_writes)
assert cli.main(sys.argv[1:]) == 2
assert os.path.exists("a child converted")
assert not {"IPython", "matplotlib.pyplot", "sklearn", "tfx.components", "google.cloud.bigquery"} & sys.modules.keys()

for importer, names in lazy_imports.DEFERRED.items():
    stand_ins = [value for value in vars(sys.modules[importer]).values() if type(value) is lazy_imports._StandIn]
    assert {stand_in._stands_for for stand_in in stand_ins} == names, importer

import keras
wrapper = keras.wrappers.SKLearnClassifier
import sklearn.base
assert issubclass(wrapper, sklearn.base.BaseEstimator)

from tfx import v1
from tfx.components.evaluator import constants
from tfx.components.example_gen import utils
from tfx.dsl.input_resolution.strategies import latest_blessed_model_strategy, span_range_strategy
assert v1.components.Evaluator and v1.components.ImportExampleGen
assert latest_blessed_model_strategy._BLESSED == constants.ARTIFACT_PROPERTY_BLESSED_KEY
assert latest_blessed_model_strategy._CURRENT_MODEL_ID == constants.ARTIFACT_PROPERTY_CURRENT_MODEL_ID_KEY
assert span_range_strategy._SPAN == utils.SPAN_PROPERTY_NAME
sys.stdout.flush()
os._exit(0)
"""


def test_data_is_converted_while_tfx_loads_and_the_libraries_that_were_left_out_still_work():
    class_folders("data")
    put("data/train/bars/empty.png", b"")  # which stops the run once the records are written
    arguments = ["run", "data", "--workdir", "work", *FAST_FLAGS, "--set", "data.max_skipped=0", "--json"]
    assert "train/bars/empty.png" in call(sys.executable, "-c", SCRIPT, *arguments)
