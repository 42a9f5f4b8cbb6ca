"""A frozen audio backbone's features for every frame of a clip, as speech recognition needs them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from tfmill.io import temp_folders
from tfmill.modalities.audio import pauses, silences
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.modalities.audio.variable_audio_modality import VariableAudioModality
from tfmill.models.engine import choice
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.engine.contract import Engine, FeatureArrays, no_maps
from tfmill.models.estimator import AnyData
from tfmill.models.extraction import Extraction, Method
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.store.records import Examples


class FrameFeatures:
    """They are computed once, and kept in the work folder by each clip's content."""

    def __init__(self, data: AnyData, extractor: FeatureExtractor) -> None:
        method = _ByFrame(VariableAudioModality(data.spec.input), data.constants, False, choice.requested(True))
        root = data.cache or temp_folders.until_exit()
        self._extraction = Extraction(BackboneGraph.of_function(extractor.graph), method, root, data.workers)
        self._extraction.announce_kept(data.train)

    def extract(self, examples: Examples, has_time: Callable[[], bool] | None = None) -> Examples:
        """Returns the examples, or as many of the first as there was time for."""
        return examples.take(np.arange(self._extraction.extract(examples, has_time)))

    def read(self, examples: Examples) -> list[np.ndarray]:
        """Frames x depth for each of the examples, which must have been extracted. Several threads may read at once."""
        return self._extraction.cache.sequences(examples.column("digest"))


@dataclasses.dataclass(frozen=True)
class _ByFrame(Method):
    """The cache gets a record for each frame."""

    PART_BYTES: ClassVar = 2**23  # the features are many times the size of the samples

    def digests_in_use(self, examples: Examples) -> np.ndarray:
        return np.concatenate([silences.digests_of(examples.column("digest"), each) for each in silences.Variant])

    def values(self, examples: Examples) -> list[list[np.ndarray]]:
        """The windows of each clip."""
        spec = self.modality.spec
        assert isinstance(spec, VariableAudioSpec)
        waveforms = (
            np.asarray(self.constants.preprocess(clip[None]))[0] for clip in silences.waveforms(examples, spec)
        )
        return [[window.waveform for window in pauses.windows([waveform], spec.rate)] for waveform in waveforms]

    def records(
        self, engine: Engine, digests: np.ndarray, values: Sequence[Sequence[np.ndarray]]
    ) -> tuple[np.ndarray, FeatureArrays]:
        maps = engine.maps_of_each([window for clip in values for window in clip])
        frames = np.concatenate(maps)[:, 0]
        digest_of_window = np.repeat(digests, list(map(len, values)))
        return np.repeat(digest_of_window, list(map(len, maps))), FeatureArrays(frames, no_maps(len(frames)))
