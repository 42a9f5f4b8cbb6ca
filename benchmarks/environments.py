"""Installs PyTorch into an environment of its own, in the user's cache folder."""

import os
import subprocess
import sys
from pathlib import Path

_REQUIREMENTS = Path(__file__).parent / "pytorch/requirements.txt"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfmill-bench"


def pytorch_python() -> Path:
    """Returns the interpreter that has PyTorch, and installs it first if need be."""
    environment = _CACHE / "pytorch"
    python = environment / "bin/python"
    if not python.exists():
        _run_module("venv", environment)
    _run_module("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python, "-r", _REQUIREMENTS)
    return python


def _run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True, stdout=sys.stderr)
