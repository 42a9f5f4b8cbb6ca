"""Fetches a pretrained model's files from Hugging Face, at one revision."""

import contextlib
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfmill.base import InputError, events, threads
from tfmill.io import files
from tfmill.models.backbones import integrity
from tfmill.store.results import Weights

SCHEME = "hf://"
SECONDS = 10.0  # that the hub may take to answer at all
PAUSES = (1.0, 3.0, 9.0)  # seconds between tries, unless the hub names its own
_LONGEST_PAUSE = 60
# The models that have been run with tfmill.
PINNED = {
    f"{SCHEME}facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    f"{SCHEME}facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    f"{SCHEME}google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    f"{SCHEME}timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    f"{SCHEME}timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    f"{SCHEME}openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    f"{SCHEME}openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    f"{SCHEME}openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    f"{SCHEME}facebook/wav2vec2-base-960h": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
}
_LICENCES = dict.fromkeys(PINNED.values(), "apache-2.0")  # for a cache that lacks their cards


class Unavailable(InputError):
    def __init__(self, name: str, error: Exception) -> None:
        advice = "Or download it elsewhere and give its folder as train.model."
        problem = f"Cannot load the pretrained model {name}: {_reason(error)}."
        super().__init__(problem, f"Check its name, and that the hub can be reached. {advice}")


def named(model: str) -> Weights:
    """What `train.model` names. A hub's model may end in @revision."""
    name, _, revision = model.partition("@") if model.startswith(SCHEME) else (model, "", "")
    return Weights(name=name, revision=revision or PINNED.get(name), licence=None)


def fetch(weights: Weights, needs: Callable[[dict[str, Any]], tuple[list[str], list[str]]]) -> tuple[Weights, Path]:
    """The weights with their commit and licence, and their folder. `needs` names the required and optional files."""
    import huggingface_hub as hub

    repository = weights.name.removeprefix(SCHEME)

    def get(name: str, revision: str | None, offline: bool) -> Path:
        file = Path(hub.hf_hub_download(repository, name, revision=revision, local_files_only=offline))
        if not integrity.is_intact(file):
            events.listener().say(f"Damaged   {file} does not match its checksum, so it is fetched again.")
            _wait_for_the_hub(hub.hf_hub_url(repository, name, revision=revision))
            file = Path(hub.hf_hub_download(repository, name, revision=revision, force_download=True))
            if not integrity.is_intact(file):
                raise OSError(f"{name} does not match its checksum, even when it is fetched again")
        return file

    def get_all(revision: str | None, offline: bool) -> Path:
        folder = get("config.json", revision, offline).parent  # which is named after its commit
        required, optional = needs(files.read_json(folder / "config.json"))
        for name in [*optional, "README.md"]:
            with contextlib.suppress(hub.errors.EntryNotFoundError):
                get(name, folder.name, offline)
        for name in required:
            get(name, folder.name, offline)
        return folder

    def download() -> Path:
        _wait_for_the_hub(hub.hf_hub_url(repository, "config.json", revision=weights.revision))
        with events.listener().progress(f"Downloading {repository}", None):
            return get_all(weights.revision, offline=False)

    try:
        try:
            folder = get_all(weights.revision, offline=True)
        except hub.errors.LocalEntryNotFoundError:
            folder = download()
    except InputError:
        raise
    except Exception as error:  # the client and its transports raise kinds of their own
        raise Unavailable(weights.name, error) from error
    return weights.replace(revision=folder.name, licence=licence_in(folder) or _LICENCES.get(folder.name)), folder


def _wait_for_the_hub(address: str) -> None:
    """The client retries a download by itself, but has no deadline for a hub that never answers."""
    import huggingface_hub as hub

    for pause in (*PAUSES, None):
        try:
            threads.call_with_deadline(SECONDS, lambda: hub.get_hf_file_metadata(address, timeout=SECONDS))
            return
        except Exception as error:
            reply = getattr(error, "response", None)
            is_final = reply is not None and reply.status_code < 500 and reply.status_code not in (408, 429)
            if pause is None or is_final or hub.constants.HF_HUB_OFFLINE:
                raise
            asked = reply.headers.get("Retry-After", "") if reply is not None else ""
            seconds = min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else pause
            events.listener().say(f"Hub       {_reason(error)}. Trying again in {seconds:g} s.")
            time.sleep(seconds)


def _reason(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


def licence_in(folder: Path) -> str | None:
    """As the model's card states it."""
    card = (folder / "README.md").read_text("utf-8", "replace") if (folder / "README.md").exists() else ""
    match = re.search(r"^license: *['\"]?([\w.+-]+)", card, re.MULTILINE)
    return match[1] if match else None
