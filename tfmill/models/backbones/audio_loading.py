"""Loads the families of audio backbones from a folder in Hugging Face's form."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfmill.base import InputError
from tfmill.io import files
from tfmill.modalities.audio.audio_spec import BaseAudioSpec
from tfmill.models.backbones import wav2vec2, whisper
from tfmill.models.backbones.audio_backbone import AudioBackbone
from tfmill.models.backbones.blocks import Checkpoint

Config = Mapping[str, Any]
_VOCABULARY = "vocab.json"


class Family(NamedTuple):
    can_run: Callable[[Config], bool]
    optional_files: list[str]
    load: Callable[[Path, Config, BaseAudioSpec], AudioBackbone]


def _whisper(folder: Path, config: Config, spec: BaseAudioSpec) -> AudioBackbone:
    if spec.window_seconds > whisper.LONGEST_SECONDS:
        problem = f"Whisper hears at most {whisper.LONGEST_SECONDS} seconds at once."
        raise InputError(problem, "Lower data.seconds: a longer clip is still used whole, in several windows.")
    layer = whisper.WhisperEncoder(config, _read(folder, whisper.PREFIX))
    return AudioBackbone(layer, whisper.LogMel(spec.rate, config["num_mel_bins"]), spec.window_seconds)


def _wav2vec2(folder: Path, config: Config, spec: BaseAudioSpec) -> AudioBackbone:
    checkpoint = _read(folder)
    head = None
    if "lm_head.weight" in checkpoint and (folder / _VOCABULARY).exists():
        head = wav2vec2.ctc_head(config, checkpoint, files.read_json(folder / _VOCABULARY))
    front_end = wav2vec2.Samples(spec.rate, files.read_json(folder / "preprocessor_config.json")["do_normalize"])
    return AudioBackbone(wav2vec2.Wav2Vec2(config, checkpoint), front_end, spec.window_seconds, head)


def _read(folder: Path, prefix: str = "") -> Checkpoint:
    """Only the arrays whose names start so: most of Whisper's file is its decoder."""
    from safetensors import safe_open

    with safe_open(files.local_path(folder) / "model.safetensors", "numpy") as file:
        return {name: file.get_tensor(name) for name in file.keys() if name.startswith(prefix)}  # noqa: SIM118


FAMILIES = {  # by `model_type`
    "whisper": Family(lambda config: config["activation_function"] == "gelu", [], _whisper),
    "wav2vec2": Family(wav2vec2.has_usual_layers, [_VOCABULARY], _wav2vec2),
}
