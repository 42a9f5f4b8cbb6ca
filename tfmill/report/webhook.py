"""Posts a run's outcome as JSON to the URL in `notify.webhook`."""

import html
from collections.abc import Mapping

from pydantic import JsonValue

from tfmill.base import events, threads
from tfmill.config import secrecy
from tfmill.config.recipe import Recipe
from tfmill.store.summary import Summary

SECONDS = 10.0  # that one delivery may take in all
_SENT_KEYS = "status run metrics checks model report error intervals scored_examples caveats".split()


def body_of(summary: Summary) -> dict[str, JsonValue]:
    """Returns the keys of the summary that the webhook receives."""
    fields = summary.to_dict()
    return {key: fields.get(key) for key in _SENT_KEYS}


def call(recipe: Recipe, body: Mapping[str, JsonValue], reasons: str) -> bool:
    """Posts one message, and returns whether it was delivered. A failure gives a warning, never an error.

    Args:
        recipe: Has the URL, and the name that the message starts with.
        body: What `body_of` returned.
        reasons: Follows the status in the message's `text`, which chat programs show.
    """
    text = f"tfmill {recipe.name}: {body['status']}. {reasons}".strip()
    message = {"text": html.escape(text, quote=False), **body}  # Slack would take a name's < and > for markup
    assert recipe.notify.webhook
    url = secrecy.reveal(recipe.notify.webhook)
    try:
        problem = threads.call_with_deadline(SECONDS, lambda: _post(url, message))
    except TimeoutError as timeout:
        problem = str(timeout)
    if problem:
        events.listener().warn(f"The webhook was not delivered: {problem}.")
    return not problem


def _post(url: str, message: Mapping[str, JsonValue]) -> str:
    """What went wrong, if anything. The reply's body is never read."""
    try:
        import requests

        with requests.post(url, json=message, timeout=SECONDS, allow_redirects=False, stream=True) as reply:
            return "" if reply.status_code < 300 else f"status {reply.status_code}"
    except Exception as error:
        return type(error).__name__  # its message would hold the URL, which is often a secret
