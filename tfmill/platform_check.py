"""Says whether TensorFlow and TFX have wheels for this machine.

The Makefile runs this file before installing anything, so it uses only the standard library and runs on old Pythons.
"""

import platform
import sys


def problem(system: str, machine: str, python: "tuple[int, ...]", glibc: str) -> str:
    """Returns what is wrong and how to fix it, or an empty string."""
    if (system, machine) != ("Linux", "x86_64"):
        return f"tfmill runs on x86-64 Linux, and this is {machine} {system}. Use WSL 2 or a Linux container."
    if not (3, 11) <= python[:2] <= (3, 13):
        return "tfmill needs Python 3.11, 3.12 or 3.13, for example: make run PYTHON=python3.11"
    if python[:2] == (3, 11):
        return ""
    glibc_version = [int(part) for part in (glibc or "0").split(".")[:2]]
    if glibc_version < [2, 39]:
        return (
            f"With Python 3.{python[1]}, TFX needs glibc 2.39 or newer, and this machine has "
            f"{glibc or 'none'}. Use Python 3.11: make run PYTHON=python3.11"
        )
    return ""


def problem_here() -> str:
    """Returns `problem` for this machine and this Python."""
    return problem(platform.system(), platform.machine(), sys.version_info[:2], platform.libc_ver()[1])


if __name__ == "__main__":
    sys.exit(problem_here() or 0)
