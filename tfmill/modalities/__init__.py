"""The kinds of input: images and audio, of a fixed or a variable size.

A modality comes in three parts, so that each step loads no more than it needs:

- its `InputSpec` says how an input is stored, and does without TensorFlow;
- its `Preprocessing` is its share of the Transform step;
- its `Modality` feeds a network, in training and in the SavedModel's signatures.
"""
