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
def open_page(browser):
    """At phone width. Fails on a dialog, a script's error, a request elsewhere or sideways scrolling."""
    page = browser.new_context(viewport={"width": 375, "height": 700}).new_page()
    faults = []

    def on_dialog(dialog):
        faults.append(dialog.message)
        dialog.dismiss()

    def on_console(message):
        if "status of 400" not in message.text:
            faults.append(message.text)

    def open_(server):
        def on_request(request):
            if not request.url.startswith((server.url, "blob:", "data:")):
                faults.append(request.url)

        page.on("dialog", on_dialog)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", on_console)
        page.on("request", on_request)
        page.goto(server.url)
        page.wait_for_selector("#card dd")
        return page

    yield open_
    assert faults == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_dropped_image_gets_its_prediction_and_odd_names_stay_text(pushed, open_page):
    names = ["<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "猫" * 80]
    card = Path(shutil.copytree(pushed.summary["model"], "1"), "assets.extra/model_card.json")
    card.write_text(json.dumps(making.card("1") | {"classes": names}))
    with hosted("1") as server:
        page = open_page(server)
        assert all(name in page.inner_text("#card") for name in [*names, "accuracy"])
        page.evaluate(DROP, [f"{names[0]}.png", list(min(pushed.data.glob("test/dots/*")).read_bytes())])
        assert page.inner_text(".said") == "dots"
        assert page.locator(".probability").count() == 3
        assert page.locator(".probability progress").first.evaluate("bar => bar.value") > 0.5
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 1)
        page.set_input_files("#file", making.put("<b>notes.txt", "text"))
        assert "Cannot use <b>notes.txt: not an image" in page.inner_text(".error")


def test_a_restored_image_is_shown(restorer, open_page):
    with hosted(restorer.workdir) as server:
        page = open_page(server)
        page.set_input_files("#file", min(restorer.data.glob("test_images/*")))
        assert page.locator("#answer img").evaluate("image => image.decode().then(() => image.naturalWidth)") >= 24


def test_an_audio_clip_is_transcribed(transcriber, open_page):
    with hosted(transcriber.workdir) as server:
        file = min(transcriber.data.glob("clips/test*"))
        page = open_page(server)
        page.set_input_files("#file", file)
        assert page.inner_text(".said") == server.upload(file).json()["predictions"][0]["transcript"]
        assert "Drop an audio clip" in page.inner_text("#drop")
        assert page.locator("audio").count() == 1
