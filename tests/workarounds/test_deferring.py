import subprocess
import sys

import pytest

from tfmill.workarounds.deferring import deferring


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow/__init__.py").write_text(
        "import witness\nwitness.runs.append(1)\nfrom slow import part\nANSWER = part.HALF * 2\n"
    )
    (tmp_path / "slow/part.py").write_text("HALF = 21\n")
    (tmp_path / "witness.py").write_text("runs = []\n")
    monkeypatch.syspath_prepend(tmp_path)
    import witness

    with deferring(frozenset({"slow"})):
        import slow
    yield slow, witness.runs
    for name in ("slow", "slow.part", "witness"):
        sys.modules.pop(name, None)


def test_a_deferred_module_runs_once_when_it_is_first_used(package):
    slow, runs = package
    __import__("slow")
    from slow.part import HALF

    assert (HALF, runs) == (21, [])
    assert (slow.ANSWER, slow.ANSWER, runs) == (42, 42, [1])
    assert not hasattr(slow, "missing")


def test_a_deferred_module_lists_its_names(package):
    assert "ANSWER" in dir(package[0])


@pytest.mark.slow
def test_the_commands_pipeline_loads_without_the_seldom_used_libraries():
    program = """
import sys
from tfmill.workarounds.deferring import deferring
with deferring():
    from tfmill.pipelines import dag
    from tfmill.pipelines.runners import local_dag
    import apache_beam as beam
    beam.Pipeline("FnApiRunner") | beam.Create([1])
print(*{"IPython.terminal", "kubernetes", "nltk", "sklearn", "tensorflow_model_analysis"} & sys.modules.keys())
from tfx.components import Trainer
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.strip()) == (0, ""), ended.stderr
