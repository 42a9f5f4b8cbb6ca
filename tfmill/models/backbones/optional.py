"""Fetches a backbone that a run can do without, and so does not wait for a hub that is out of reach."""

from tfmill.base import InputError, threads
from tfmill.models.backbones import hub, loading
from tfmill.store.results import Weights

SECONDS = 3.0  # that the hub may take to answer; it is asked once
_FILE = "model.safetensors"


def fetch(weights: Weights) -> Weights | None:
    """A hub's weights as `loading.identify` gives them, or None if they cannot be had."""
    import huggingface_hub

    repository = weights.name.removeprefix(hub.SCHEME)
    if not isinstance(huggingface_hub.try_to_load_from_cache(repository, _FILE, revision=weights.revision), str):
        address = huggingface_hub.hf_hub_url(repository, _FILE, revision=weights.revision)
        try:
            threads.call_with_deadline(SECONDS, lambda: huggingface_hub.get_hf_file_metadata(address, timeout=SECONDS))
        except Exception:  # the client and its transports raise kinds of their own
            return None
    try:
        return loading.identify(weights)
    except InputError:
        return None
