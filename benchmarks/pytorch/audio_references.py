"""Prints what transformers computes with the audio backbones, as tests/models/audio_references.json holds it."""

import json
import tempfile
from pathlib import Path

import torch
import transformers

from tests import tiny_audio

_PUBLISHED = ("openai/whisper-tiny", "openai/whisper-base", "openai/whisper-small", "facebook/wav2vec2-base-960h")
_RATE = 16_000


def outputs(location: str | Path) -> list[float]:
    """Of Whisper's last block on 30 seconds, which is all that transformers takes, or of wav2vec2's logits on two."""
    if transformers.AutoConfig.from_pretrained(location).model_type == "whisper":
        waveform = tiny_audio.chirp(29)  # it pads the last second, as the test does
        inputs = transformers.WhisperFeatureExtractor()(waveform, sampling_rate=_RATE, return_tensors="pt")
        frames = transformers.WhisperModel.from_pretrained(location).encoder(inputs.input_features).last_hidden_state
    else:
        inputs = transformers.Wav2Vec2FeatureExtractor()(tiny_audio.chirp(2), sampling_rate=_RATE, return_tensors="pt")
        frames = transformers.Wav2Vec2ForCTC.from_pretrained(location)(inputs.input_values).logits
    return [round(value, 5) for value in tiny_audio.digest(frames[0].numpy())]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, torch.inference_mode():
        references = {name: outputs(write(Path(scratch, name))) for name, write in tiny_audio.BACKBONES.items()}
        references |= {f"hf://{name}": outputs(name) for name in _PUBLISHED}
    print("{\n" + ",\n".join(f'"{name}": {json.dumps(values)}' for name, values in references.items()) + "\n}")


if __name__ == "__main__":
    main()
