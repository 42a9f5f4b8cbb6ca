import json
import shutil
from pathlib import Path

import pytest

from tests import making
from tests.serving.server.hosting import hosted

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.getElementById("drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture
def opened(browser):
    """At phone width. Fails on a dialog, a script's error, a request elsewhere or sideways scrolling."""
    page, faults = browser.new_context(viewport={"width": 375, "height": 700}).new_page(), []

    def open_(server):
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "status of 400" in message.text or faults.append(message.text))
        page.on("request", lambda one: one.url.startswith((server.url, "blob:", "data:")) or faults.append(one.url))
        page.goto(server.url)
        page.wait_for_selector("#card dd")
        return page

    yield open_
    assert (faults, page.evaluate("document.documentElement.scrollWidth") <= 375) == ([], True)


def test_a_dropped_picture_gets_its_answer_and_odd_names_stay_text(pushed, opened):
    names = ["<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "猫" * 80]
    card = Path(shutil.copytree(pushed.summary["model"], "1"), "assets.extra/model_card.json")
    card.write_text(json.dumps(making.card("1") | {"classes": names}))
    with hosted("1") as server:
        page = opened(server)
        assert all(name in page.inner_text("#card") for name in [*names, "accuracy"])
        page.evaluate(DROP, [f"{names[0]}.png", list(min(pushed.data.glob("test/dots/*")).read_bytes())])
        assert page.inner_text(".said") == "dots"
        assert page.locator(".chance").count() == 3
        assert page.locator(".chance progress").first.evaluate("bar => bar.value") > 0.5
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 1)
        page.set_input_files("#file", making.put("<b>notes.txt", "text"))
        assert "Cannot use <b>notes.txt: not an image" in page.inner_text(".error")


def test_a_restored_picture_is_shown(restorer, opened):
    with hosted(restorer.workdir) as server:
        (page := opened(server)).set_input_files("#file", min(restorer.data.glob("test_images/*")))
        assert page.locator("#answer img").evaluate("image => image.decode().then(() => image.naturalWidth)") >= 24


def test_a_clip_is_transcribed(transcriber, opened):
    with hosted(transcriber.workdir) as server:
        (page := opened(server)).set_input_files("#file", file := min(transcriber.data.glob("clips/test*")))
        assert page.inner_text(".said") == server.upload(file).json()["predictions"][0]["transcript"]
        assert ("Drop a clip" in page.inner_text("#drop"), page.locator("audio").count()) == (True, 1)
