"""Mixed precision where the CPU has it, as in tfmill."""

from pathlib import Path

import torch

_CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
HAS_BFLOAT16 = "avx512_bf16" in _CPU_FLAGS or "amx_bf16" in _CPU_FLAGS


def mixed_precision() -> torch.autocast:
    """Returns a context that computes in bfloat16 if the CPU has instructions for it."""
    return torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16)
