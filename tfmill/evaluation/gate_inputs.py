"""Runs the new model and the earlier ones on the held-out examples, to make the inputs of the gate's pure functions."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tfmill import tasks
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Data
from tfmill.data.quality.duplicates import fingerprints
from tfmill.data.quality.duplicates.fingerprints import Fingerprints
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation import slicing
from tfmill.evaluation.gate.candidate import MIN_EXAMPLES, Candidate, ExampleScores, Mask, ReferenceModel, SpanExamples
from tfmill.evaluation.leaks import LeakMasks
from tfmill.evaluation.model_scoring import ScoredModel, Scorer
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.store.records import Examples, Records, span_masks
from tfmill.store.versions import Version
from tfmill.tasks.metrics import AnyMetrics, Columns, comparable, restricted_to, rows

_TRAINING_SAMPLE_EXAMPLES = 500  # of a span's new training examples, for the served version to be scored on
_TRAINING_SAMPLE_BYTES = 2**26


@dataclass(frozen=True)
class _EarlierVersion:
    """What is read from a pushed version, each once, with its classes under the names of today's recipe."""

    version: Version
    data: Data

    @functools.cached_property
    def spec(self) -> AnySpec:
        return tasks.restore(self.version.card).spec.renamed(self.data)

    @functools.cached_property
    def trained_on(self) -> Fingerprints:
        return fingerprints.trained_on(self.version)

    @functools.cached_property
    def scored_on(self) -> Fingerprints:
        return fingerprints.scored_on(self.version)

    @property
    def learned_classes(self) -> Collection[str]:
        names = map(self.data.class_name, self.version.card.learned)
        return {name for name in names if name}  # a dropped class has no name

    @property
    def has_renamed_classes(self) -> bool:
        return any(self.data.rename.get(name, name) != name for name in self.version.card.classes or ())


@dataclass(frozen=True)
class GateInputBuilder:
    """Makes the `Candidate` and the `ReferenceModel`s that `verdict.judge` takes.

    Attributes:
        recipe: All settings.
        records: The data set.
        metrics: The task's metrics, for the data set's spec.
        model: The new model.
        scorer: Runs each model.
        held_out: The examples of the gate's split, with the leaks.
        leaks: Which of them are leaks.
    """

    recipe: Recipe
    records: Records
    metrics: AnyMetrics
    model: ScoredModel
    scorer: Scorer
    held_out: Examples
    leaks: LeakMasks

    @functools.cached_property
    def scores_with_leaks(self) -> Columns:
        """The new model's scores on all of `held_out`."""
        return self.scorer.score(self.model, self.metrics, self.held_out)

    @functools.cached_property
    def examples(self) -> Examples:
        """The held-out examples that count: all but the leaks."""
        return self.held_out.where(~self.leaks.mask)

    @functools.cached_property
    def metric_name(self) -> str:
        """The metric that the gate goes by."""
        return self.recipe.gate.metric or self.metrics.default_metric(self.records.split("train"))

    def build(self, versions: Sequence[Version], served: Version | None) -> tuple[Candidate, list[ReferenceModel]]:
        """Scores the new model and the earlier ones.

        Args:
            versions: Those to compare the new model with, the served one first.
            served: The model that users have now, if its defects are to count as accepted.

        Returns:
            The candidate, and a reference model for each version. There are none if every example is a leak.
        """
        is_counted = ~self.leaks.mask
        columns = rows(self.scores_with_leaks, is_counted)
        earlier = [_EarlierVersion(version, self.recipe.data) for version in versions] if is_counted.any() else []
        references = [self._reference_model(version) for version in earlier]
        can_check_labels = bool(references) and references[0].is_unseen.any()
        slices = slicing.of(self.records, self.recipe.gate.slices)
        candidate = Candidate(
            self.metrics,
            self.recipe.gate,
            self.metric_name,
            ExampleScores(columns, _groups(self.examples)),
            content_hashes=self.examples.column("digest") if self.records.description.grouped_by else None,
            leaks=self.leaks.counts(),
            learned_classes=self.metrics.spec.classes_among(self.records.split("train")),
            served_classes=_EarlierVersion(served, self.recipe.data).learned_classes if served else None,
            spans=self._spans(earlier[0] if can_check_labels else None),
            slices={key: mask[is_counted] for key, mask in slices.items()},
            data_faults=list(self.metrics.data_faults(self.records, columns, self._find_repeats)),
        )
        return candidate, references

    def _find_repeats(self, examples: Examples, others: Examples) -> Mask:
        return Fingerprints.of(others, self.metrics.spec).recognizes(examples, self.metrics.spec)

    def _reference_model(self, earlier: _EarlierVersion) -> ReferenceModel:
        version = earlier.version
        spec = self.metrics.spec
        restricted_metrics = restricted_to(self.metrics, earlier.spec)
        has_new_classes = restricted_metrics is not self.metrics

        is_unseen = self._unseen_by(earlier)
        unseen = self.examples.where(is_unseen)
        columns = self._score_version(earlier, unseen) if len(unseen) else {}
        restricted_columns = None
        if has_new_classes and len(unseen):
            restricted_columns = self.scorer.score(self.model, restricted_metrics, unseen)

        score_when_pushed = None
        if not spec.input.stores_like(earlier.spec.input):
            score_when_pushed = version.card.metrics.get(self.metric_name)
        return ReferenceModel(
            number=version.number,
            title=version.title,
            spec=earlier.spec,
            learned_classes=earlier.learned_classes,
            is_unseen=is_unseen,
            is_old=earlier.scored_on.recognizes(self.examples, spec),
            is_of_known_class=comparable(restricted_metrics, self.examples),
            columns=columns,
            restricted_candidate_columns=restricted_columns,
            # Fewer classes are an easier task, and data.rename may leave the recipe.
            can_be_champion=bool(version.number) and not earlier.has_renamed_classes and not has_new_classes,
            has_provenance=version.provenance.is_known,
            score_when_pushed=score_when_pushed,
        )

    def _unseen_by(self, earlier: _EarlierVersion) -> Mask:
        """Which examples the version never trained on, in any form, nor on another of their group."""
        spec = self.metrics.spec
        digests = self.examples.column("digest")
        is_seen = np.isin(digests, earlier.trained_on.digests)
        is_undecided = ~is_seen & ~np.isin(digests, earlier.scored_on.digests)
        is_seen[is_undecided] = earlier.trained_on.recognizes(self.examples.where(is_undecided), spec)
        groups = _groups(self.examples)
        is_in_seen_group = np.isin(groups, groups[is_seen])
        # Its own leaks stay out, though the training examples that they repeated may have left the data since.
        was_leaked = fingerprints.leaked(earlier.version).recognizes(self.examples, spec)
        return np.asarray(~is_in_seen_group & ~was_leaked)

    def _spans(self, served: _EarlierVersion | None) -> dict[str, SpanExamples]:
        train = self.records.split("train")
        training_masks = self._span_masks(train)
        spans = {}
        for title, is_held_out in self._span_masks(self.examples).items():
            if not served:
                spans[title] = SpanExamples(is_held_out, int(training_masks[title].sum()))
                continue
            sample = self._sample_new_to(served, train.where(training_masks[title]))
            served_scores = None
            if len(sample) >= MIN_EXAMPLES:
                served_scores = ExampleScores(self._score_version(served, sample), _groups(sample))
            spans[title] = SpanExamples(is_held_out, len(sample), served_scores)
        return spans

    def _span_masks(self, examples: Examples) -> dict[str, Mask]:
        names = [span.name for span in self.records.description.spans]
        return span_masks(examples, names) or {"the data": np.ones(len(examples), bool)}

    def _sample_new_to(self, served: _EarlierVersion, train: Examples) -> Examples:
        """A sample of the training examples that the version has not seen, of the classes that it knows."""
        is_new = ~np.isin(train.column("digest"), served.trained_on.digests)
        is_of_known_class = comparable(restricted_to(self.metrics, served.spec), train)
        sample = train.where(is_new & is_of_known_class).sample(_TRAINING_SAMPLE_EXAMPLES, _TRAINING_SAMPLE_BYTES)
        return sample.where(~served.trained_on.recognizes(sample, self.metrics.spec))

    def _score_version(self, earlier: _EarlierVersion, examples: Examples) -> Columns:
        version = earlier.version
        with SavedModelSession(version.folder) as saved:
            model = ScoredModel.of_version(saved, version.card, earlier.spec, self.model.session.is_exact)
            return self.scorer.score(model, self.metrics, examples, f"Scoring {version.title}")


def _groups(examples: Examples) -> np.ndarray:
    return examples.column("fold")  # the index's name for the hash that a group's examples share
