"""A wrong install or platform is named, with its fix."""

import importlib.metadata

import pytest

from tfmill import platform_check


def test_a_wrong_stack_gets_one_message_with_the_fix(cli, monkeypatch):
    real = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "2.22.0" if name == "tensorflow" else real(name))
    result = cli("run")
    assert result.status == 1
    assert "tensorflow is 2.22.0, not 2.21" in result.err
    assert "pip install --no-deps -r" in result.err


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        (("Linux", "x86_64", (3, 12), "2.36"), "Use Python 3.11"),
        (("Linux", "x86_64", (3, 10), "2.39"), "needs Python 3.11"),
        (("Darwin", "arm64", (3, 11), ""), "Linux container"),
    ],
)
def test_an_unsupported_platform_is_told_what_to_do(machine, advice):
    assert advice in platform_check.problem(*machine)
    assert not platform_check.problem("Linux", "x86_64", (3, 13), "2.41")
