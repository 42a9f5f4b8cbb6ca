"""What the tasks share that make one prediction for a whole image or clip, by a linear head on pooled features.

These are classification, multi-label and regression.
"""
