"""Saliency maps over a spectrogram: when, and at which frequencies, a classifier heard a class."""

import numpy as np
from PIL import Image

from tfmill.modalities.audio import audio_codec
from tfmill.modalities.audio.audio_codec import Waveform
from tfmill.modalities.audio.audio_spec import AudioSpec
from tfmill.modalities.image import saliency
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.modality import RunSignature, Saliency

_BANDS, _STRETCHES = 5, 7  # of the cells that are covered
_HEIGHT, _WIDTH = 192, 320  # pixels
_SHOWN_DECIBELS = 80  # below the peak


def of_clip(model: RunSignature, waveform: Waveform, class_id: int, spec: AudioSpec) -> Saliency:
    """An occlusion map of the window in which the class is likeliest. A cover silences all that stands out in it."""
    from scipy import signal

    def log_odds(waveforms: np.ndarray) -> np.ndarray:
        return saliency.log_odds(model("tensor", {"waveform": waveforms.astype(np.float32)}), class_id)

    windows = audio_codec.split(waveform, spec.length)
    chosen = int(log_odds(windows).argmax()) if len(windows) > 1 else 0
    frame = min(audio_codec.window(spec.analysis_rate), spec.length)
    hertz, _, spectrum = signal.stft(windows[chosen], spec.analysis_rate, nperseg=frame)
    magnitudes = np.abs(spectrum)
    mels = np.log1p(hertz / 700) / np.log1p(hertz[-1] / 700)  # from 0 to 1

    cell_of_row = np.minimum(mels * _BANDS, _BANDS - 1).astype(int)
    cell_of_column = np.arange(spectrum.shape[1]) * min(_STRETCHES, spectrum.shape[1]) // spectrum.shape[1]
    quiet = spectrum * np.minimum(1, np.median(magnitudes) / (magnitudes + 1e-12))

    def log_odds_under(covers: np.ndarray) -> np.ndarray:
        covered = (signal.istft(np.where(cover, quiet, spectrum), nperseg=frame)[1] for cover in covers)
        return log_odds(np.stack([each[: spec.length] for each in covered]))

    heat = saliency.scaled(saliency.occlusion_map(log_odds_under, cell_of_row, cell_of_column))
    picture = _spectrogram(magnitudes, mels)
    start = audio_codec.window_starts(max(len(waveform), spec.length), spec.length)[chosen] / spec.rate
    span = (start, start + spec.seconds) if len(windows) > 1 else None
    return Saliency(picture, saliency.overlay(picture, heat[::-1]), span)


def _spectrogram(magnitudes: np.ndarray, mels: np.ndarray) -> Pixels:
    """On the mel scale, with the low frequencies at the bottom and the loud parts bright."""
    rows = np.searchsorted(mels, np.linspace(1, 0, _HEIGHT))
    decibels = 20 * np.log10(magnitudes[rows] / (magnitudes.max() + 1e-12) + 1e-12)
    grey = Image.fromarray((255 * np.clip(1 + decibels / _SHOWN_DECIBELS, 0, 1)).astype(np.uint8))
    return np.asarray(grey.resize((_WIDTH, _HEIGHT), Image.Resampling.BILINEAR).convert("RGB"))
