"""Turns off OpenVINO's code generator, Snippets, by a property that is not public.

In OpenVINO 2026.5, a transformer of free length whose first input has a single token gives wrong numbers for longer
inputs after it, without any error. With Snippets off, it does not.
"""

DISABLED: dict[str, object] = {"SNIPPETS_MODE": "DISABLE"}
