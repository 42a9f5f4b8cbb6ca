"""The baselines that need a Python environment of their own. Each is made once, in the user's cache folder."""

import os
import subprocess
import sys
from pathlib import Path

RELEASED = "843ede0"
_ROOT = Path(__file__).parent.parent
_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfmill-bench"


def released() -> Path:
    """The Python that has the released commit, with the libraries that it pinned."""
    if not ((tree := _HOME / RELEASED) / ".venv/installed").exists():
        tree.mkdir(parents=True, exist_ok=True)
        _call("git", "-C", _ROOT, "archive", RELEASED, "--output", tree / "tree.tar")
        _call("tar", "-C", tree, "-xf", tree / "tree.tar")
        _call("make", "-C", tree, "setup")
    return tree / ".venv/bin/python"


def pytorch() -> Path:
    if not (python := _HOME / "pytorch/bin/python").exists():
        _call(sys.executable, "-m", "venv", python.parent.parent)
    pins = _ROOT / "benchmarks/pytorch/requirements.txt"
    _call(sys.executable, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python, "-r", pins)
    return python


def _call(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)
