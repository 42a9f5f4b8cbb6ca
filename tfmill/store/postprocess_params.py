"""What a model's signatures and exports need to know beyond its weights."""

from tfmill.store.stored import Stored


class PostprocessParams(Stored):
    """Stored as `tuned` in the Trainer's result and in the model card. Each task sets only its own fields.

    Attributes:
        weights_only: Whether int8 must spare the activations, because a few of them dwarf the rest.
        size: The only height and width that the network takes, where the records have others too.
        mirror: Whether test-time augmentation adds the mirror image.
        shift: Whether it adds two shifted images.
        views_fade: The confidences of the first view between which the other views fade out.
        evidence: Whether the network gives a class activation map.
        threshold: For two classes, the probability from which the second is predicted. For detection, the score from
            which a box is.
        temperature: The divisor of the logits that calibrates the probabilities.
        thresholds: For multi-label, the logit from which each label is predicted.
        bounds: For regression, the lowest and highest prediction on the network's own scale.
        candidates: For detection, how many boxes of an image go into suppression.
        false_alarms: For anomaly detection, the fraction of good images that its threshold is meant to flag.
        alphabet: For transcription, the characters in the order of their logits.
        vocabulary: The words that its beam search prefers, between spaces. Without any, decoding is greedy.
        unknown_word_penalty: What another word costs in that search, as a log-probability.
    """

    weights_only: bool = False
    size: tuple[int, int] | None = None
    mirror: bool = False
    shift: bool = False
    views_fade: tuple[float, float] | None = None
    evidence: bool = False
    threshold: float | None = None
    temperature: float = 1.0
    thresholds: list[float] | None = None
    bounds: tuple[float, float] | None = None
    candidates: int = 0
    false_alarms: float | None = None
    alphabet: str = ""
    vocabulary: str = ""
    unknown_word_penalty: float = 0.0
