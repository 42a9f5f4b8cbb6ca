"""Each task's pushed model in the C++ loader of an older TensorFlow, which TensorFlow for Java brings."""

import base64
from pathlib import Path

import numpy as np
import pytest

from tests.making import put
from tests.processes import ROOT, call
from tfmill import tasks
from tfmill.api import model_data
from tfmill.io.savedmodel import single_file
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.store import versions

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]
PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"


@pytest.fixture(scope="module")
def jars(tmp_path_factory):
    file = tmp_path_factory.mktemp("java") / "classpath"
    call("mvn", "-q", "-B", "-f", ROOT / "tests/java/pom.xml", f"{PLUGIN}:build-classpath", f"-Dmdep.outputFile={file}")
    return file.read_text()


def compare_with_java(jars, model, as_one_file=False):
    """Asserts that Java's outputs agree with Python's, and returns the number of signatures that were compared."""
    version = versions.locate(model)
    task = tasks.restore(version.card)
    records = model_data.training_records(version)
    requests = task.modality.requests(records.split(records.gate_split).read([0])[0])
    if "evidence" in version.card.signatures:
        requests["evidence"] = requests["tensor"]
    for signature, inputs in requests.items():
        for name, value in inputs.items():
            parts = map(base64.b64encode, value if isinstance(value[0], bytes) else [value.tobytes()])
            put(Path(signature, name), b"\n".join([" ".join(map(str, np.shape(value))).encode(), *parts]))
    folder = (
        put("alone/saved_model.pb", single_file.serialize(version.folder)).parent if as_one_file else version.folder
    )
    loader, *lines = call("java", "-cp", jars, ROOT / "tests/java/Ask.java", folder, *requests).splitlines()
    assert f"TensorFlow {loader.rpartition('.')[0]}" in (ROOT / "docs/serving.md").read_text()
    said = {(signature, name): data.split(",") for signature, name, data in (line.split(" ") for line in lines)}
    with SavedModelSession(version.folder) as served:
        from_record = served("examples", requests["examples"])
        for signature, inputs in requests.items():
            ours, theirs = served(signature, inputs), {}
            for name, values in ours.items():
                parts = list(map(base64.b64decode, said[signature, name]))
                flat = np.array(parts, object) if values.dtype == object else np.frombuffer(parts[0], values.dtype)
                theirs[name] = flat.reshape(values.shape)
            if signature == "evidence":
                np.testing.assert_allclose(theirs[signature], ours[signature], atol=1e-2)
            else:
                assert task.model.agree(from_record, theirs), signature
                assert list(theirs.get("label", [])) == list(ours.get("label", []))
    return len(requests)


@pytest.mark.parametrize("run", ["pushed", "restorer", "transcriber"])
def test_it_gives_the_predictions_that_python_gives(run, jars, request):
    assert compare_with_java(jars, request.getfixturevalue(run).workdir) == 3


def test_it_loads_the_single_file_that_stands_in_during_a_push_to_a_bucket(jars, pushed):
    assert compare_with_java(jars, pushed.workdir, as_one_file=True) == 3
