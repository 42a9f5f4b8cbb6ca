"""Evaluation of a model on held-out examples, in three parts.

- Scoring runs models: `scoring`, `distributed_scoring`, and `gate_inputs`, which adds `leaks` and `slicing`.
- The gate decides whether a model may be pushed. `gate` holds pure functions of per-example scores.
- `statistics` gives confidence intervals and resampling tests.
"""
