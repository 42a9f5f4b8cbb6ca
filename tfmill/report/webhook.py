"""The call to `notify.webhook`."""

import html
from collections.abc import Mapping

from pydantic import JsonValue

from tfmill.base import events, threads
from tfmill.config import secrecy
from tfmill.config.recipe import Recipe
from tfmill.store.summary import Summary

SECONDS = 10.0
_KEYS = ("status", "run", "metrics", "checks", "model", "report", "error", "intervals", "scored_examples", "caveats")


def body_of(summary: Summary) -> dict[str, JsonValue]:
    plain = summary.to_dict()
    return {key: plain.get(key) for key in _KEYS}


def call(recipe: Recipe, body: Mapping[str, JsonValue], reasons: str) -> bool:
    """Whether it was delivered."""
    text = f"tfmill {recipe.name}: {body['status']}. {reasons}".strip()
    message = {"text": html.escape(text, quote=False), **body}  # as Slack asks, lest a name be markup
    assert recipe.notify.webhook
    address = secrecy.revealed(recipe.notify.webhook)
    try:
        problem = threads.within(SECONDS, lambda: _post(address, message))
    except TimeoutError as late:
        problem = str(late)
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
