"""Installs the peers into environments of their own, in the user's cache folder."""

import os
import subprocess
import sys
from pathlib import Path

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfmill-bench"


def pytorch_python() -> Path:
    """Returns the interpreter that has PyTorch, and installs it first if need be."""
    return _python_with("pytorch", Path(__file__).parent / "pytorch/requirements.txt")


def ultralytics_python() -> Path:
    """The same for ultralytics."""
    return _python_with("ultralytics", Path(__file__).parent / "detection_peers/ultralytics.txt")


def anomalib_python() -> Path:
    """The same for anomalib."""
    return _python_with("anomalib", Path(__file__).parent / "anomaly_peer/requirements.txt")


def _python_with(name: str, requirements: Path) -> Path:
    environment = _CACHE / name
    python = environment / "bin/python"
    if not python.exists():
        _run_module("venv", environment)
    _run_module("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python, "-r", requirements)
    return python


def _run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True, stdout=sys.stderr)
