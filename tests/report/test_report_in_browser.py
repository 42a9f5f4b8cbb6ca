from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making

pytestmark = pytest.mark.slow


def opened(browser, report):
    """At phone width and offline. Fails on a dialog, a request, a broken image or sideways scrolling."""
    page = browser.new_context(viewport={"width": 375, "height": 700}, offline=True).new_page()
    events = []
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(Path(report).as_uri())
    assert events == []
    assert page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    return page


def test_a_hundred_odd_names_stay_text_in_a_refused_runs_report(browser):
    names = ["<script>alert(1)<", '"><img src=x onerror=alert(2)>', "$x^{$ {{ 7*7 }}", "猫" * 60, *map(str, range(96))]
    images = making.noise(0, (800, 8, 8, 3))
    labels = np.array(names * 8)
    splits = ((images[:600], labels[:600]), (images[600:], labels[600:]))
    summary = tfmill.run(splits, settings={"train.model": "linear"})
    page = opened(browser, summary["report"])
    assert "refused" in page.inner_text("h1")
    assert all(name in page.inner_text("body") for name in names)
    assert page.locator("script").count() == 0
    assert page.get_by_alt_text("Confusion matrix").bounding_box()["width"] > 1000  # it scrolls, and stays readable


def test_restored_images_lie_between_input_and_target(browser, restorer):
    figure = opened(browser, restorer.summary["report"]).locator("article:has(h3:text('Worst')) figure").first
    boxes = [image.bounding_box() for image in figure.locator("img").all()]
    assert (len(boxes), len({box["y"] for box in boxes})) == (3, 1)


def test_wrong_transcripts_are_marked_and_can_be_played(browser):
    summary = tfmill.run(making.speech("data"), settings=making.SPEECH | {"train.epochs": 1})
    page = opened(browser, summary["report"])
    assert page.locator("del").count() > 0
    page.wait_for_function("() => document.querySelector('audio').duration > 0.1")
