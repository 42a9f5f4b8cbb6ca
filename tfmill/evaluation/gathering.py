"""Runs the models and reads the records, to give the gate all that it judges by."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tfmill import tasks
from tfmill.config.recipe import Recipe
from tfmill.data.quality.duplicates import fingerprints
from tfmill.data.quality.duplicates.fingerprints import Fingerprints
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation import slicing
from tfmill.evaluation.distributed_scoring import Place
from tfmill.evaluation.gate.candidate import FEWEST, Candidate, Mask, Part, Rival, Scored
from tfmill.evaluation.leaks import Found
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.store.records import Examples, Records, spans_in
from tfmill.store.versions import Version
from tfmill.tasks import metrics
from tfmill.tasks.metrics import AnyMetrics, Columns, rows

_SAMPLED = 500  # of a part's new training examples


@dataclass(frozen=True)
class Gatherer:
    recipe: Recipe
    records: Records
    scorer: AnyMetrics
    model: SavedModelSession
    place: Place  # where models are scored
    held_out: Examples  # with the leaks
    leaks: Found

    @functools.cached_property
    def with_leaks(self) -> Columns:
        return self.place.score(self.model, self.scorer.spec, self.scorer, self.held_out)

    @functools.cached_property
    def counted(self) -> Examples:
        return self.held_out.where(~self.leaks.mask)

    @functools.cached_property
    def metric_name(self) -> str:
        return self.recipe.gate.metric or self.scorer.default_metric(self.records.split("train"))

    def gather(self, versions: Sequence[Version], served: Version | None) -> tuple[Candidate, list[Rival]]:
        """`versions` are to be compared with. `served` is the model that users have now, if that is to count."""
        clean, layout = ~self.leaks.mask, self.scorer.spec
        columns = rows(self.with_leaks, clean)
        rivals = list(map(self._rival, versions)) if clean.any() else []

        def repeats(some: Examples, others: Examples) -> Mask:
            return Fingerprints.of(others, layout).knows(some, layout)

        candidate = Candidate(
            self.scorer,
            self.recipe.gate,
            self.metric_name,
            Scored(columns, self.counted.column("fold")),
            contents=self.counted.column("digest") if self.records.description.grouped_by else None,
            leaks=self.leaks.counts(),
            learned=layout.classes_among(self.records.split("train")),
            served_classes=self._learned_by(served) if served else None,
            parts=self._parts(versions[0] if rivals and rivals[0].is_fair.any() else None),
            slices={key: mask[clean] for key, mask in slicing.of(self.records, self.recipe.gate.slices).items()},
            data_faults=list(self.scorer.data_faults(self.records, columns, repeats)),
        )
        return candidate, rivals

    def _rival(self, version: Version) -> Rival:
        layout, ours = self._layout_of(version), self.scorer.spec
        scored_on, narrowed = fingerprints.scored_on(version), metrics.restricted_to(self.scorer, layout)
        is_fair = self._is_fair(version, scored_on)
        fair, has_new_classes = self.counted.where(is_fair), narrowed is not self.scorer
        has_old_names = not self.recipe.data.rename.keys().isdisjoint(version.card.classes or ())
        is_stored_otherwise = not ours.input.stores_like(layout.input)
        recorded = (version.card.without_leaks or version.card).metrics.get(self.metric_name)
        return Rival(
            version.number,
            version.title,
            layout,
            self._learned_by(version),
            is_fair,
            is_old=scored_on.knows(self.counted, ours),
            is_shared=metrics.comparable(narrowed, self.counted),
            columns=self._scores_of(version, fair) if len(fair) else {},
            narrowed=self.place.score(self.model, ours, narrowed, fair) if has_new_classes and len(fair) else None,
            # Fewer classes are an easier task, and data.rename may leave the recipe.
            can_be_champion=bool(version.number) and not has_old_names and not has_new_classes,
            has_provenance=version.provenance.is_known,
            recorded=recorded if is_stored_otherwise else None,
        )

    def _is_fair(self, version: Version, scored_on: Fingerprints) -> Mask:
        examples, layout, trained_on = self.counted, self.scorer.spec, fingerprints.trained_on(version)
        digests, family = examples.column("digest"), examples.column("fold")
        is_seen = np.isin(digests, trained_on.digests)
        unsure = ~is_seen & ~np.isin(digests, scored_on.digests)
        is_seen[unsure] = trained_on.knows(examples.where(unsure), layout)
        was_leaked = fingerprints.leaked(version).knows(
            examples, layout
        )  # their originals may have left the data since
        return np.asarray(~np.isin(family, family[is_seen]) & ~was_leaked)

    def _parts(self, serving: Version | None) -> dict[str, Part]:
        train, names = self.records.split("train"), [span.name for span in self.records.description.spans]
        held_out, training = (
            spans_in(examples, names) or {"the data": np.ones(len(examples), bool)}
            for examples in (self.counted, train)
        )
        if not serving:
            return {title: Part(mask, int(training[title].sum())) for title, mask in held_out.items()}
        parts, trained_on = {}, fingerprints.trained_on(serving)
        for title, mask in held_out.items():
            fresh, opinion = self._new_to(serving, trained_on, train.where(training[title])), None
            if len(fresh) >= FEWEST:
                opinion = Scored(self._scores_of(serving, fresh), fresh.column("fold"))
            parts[title] = Part(mask, len(fresh), opinion)
        return parts

    def _new_to(self, serving: Version, trained_on: Fingerprints, train: Examples) -> Examples:
        """A sample of the training examples that it has not seen, of the classes that it knows."""
        is_new = ~np.isin(train.column("digest"), trained_on.digests)
        is_shared = metrics.comparable(metrics.restricted_to(self.scorer, self._layout_of(serving)), train)
        sample = train.where(is_new & is_shared).sample(_SAMPLED, 2**26)
        return sample.where(~trained_on.knows(sample, self.scorer.spec))

    def _scores_of(self, version: Version, examples: Examples) -> Columns:
        with SavedModelSession(version.folder) as model:
            return self.place.score(model, self._layout_of(version), self.scorer, examples, f"Scoring {version.title}")

    def _layout_of(self, version: Version) -> AnySpec:
        return tasks.restore(version.card).spec.renamed(self.recipe.data)

    def _learned_by(self, version: Version) -> Collection[str]:
        return set(filter(None, map(self.recipe.data.class_name, version.card.learned)))
