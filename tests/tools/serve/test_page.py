"""The embedded page, in Chromium."""

import json
import re

import pytest
from tools.serve.browser import browsing
from tools.serve.serving import THOUGHT, eventually, scripted_model, serving

from support.mock_devices import MockDevices

pytestmark = pytest.mark.clients

HTML = ["<img src=x onerror='window.ran=1'>", "<script>window.ran=1</script>", " <b>bold</b> &amp;"]
IDLE = "document.getElementById('send').textContent === 'Send'"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with browsing(tmp_path_factory.mktemp("chromium")) as running:
        yield running


def test_a_chat_streams_and_html_shows_as_text(browser, tmp_path):
    model = scripted_model(tmp_path / "model.gguf", [*THOUGHT, *HTML, "\n```html\n<i>", "\n```"])
    with serving(model, "--alias", "<u>name", "--api-key", "secret") as server:
        browser.open(server.url)
        browser.wait("!document.getElementById('locked').hidden")
        browser.enter("key", "secret")
        browser.wait("document.querySelector('.device')")
        for question in "<s>one", "two":
            browser.enter("prompt", question)
            browser.wait(IDLE)
        assert (browser.texts("#model"), browser.texts(".user")) == (["<u>name"], ["<s>one", "two"])
        assert browser.texts(".assistant > .text") == ["".join(HTML) + "<i>"] * 2
        assert browser.texts("pre") == ["<i>"] * 2
        assert browser.texts("details:not([hidden]) .text") == ["They want weather."] * 2
        assert browser.texts("#log :is(img, script, b, i, s), u") == [] and browser.value("window.ran") is None
        assert re.match(r"[\d.]+ tokens/s · 10 tokens", browser.texts(".speed")[0])
        requests = [each["request"] for each in browser.seen("Network.requestWillBeSent")]
        assert all(each["url"].startswith((server.url, "data:")) for each in requests)
        history = json.loads([each for each in requests if "postData" in each][-1]["postData"])["messages"]
        assert [each["role"] for each in history] == ["user", "assistant", "user"]

        browser.enter("prompt", "x" * 20000)
        browser.wait(IDLE)
        assert "the context holds" in browser.texts(".error")[0]
        assert browser.value("document.getElementById('prompt').value.length") == 20000
        assert browser.seen("Runtime.exceptionThrown") == []


def test_the_placement_is_drawn_and_a_reply_can_be_stopped(browser, model, tmp_path):
    devices = MockDevices(tmp_path, "delay=20000")
    flags = ["-ngl", 2, "--ignore-eos", "-c", 32768]
    with serving(model, *devices.flags, *flags, env=devices.env) as server:
        browser.open(server.url)
        browser.wait("document.querySelector('.device')")
        assert sorted(browser.texts(".device b")) == ["CPU", "Mock0"]
        titles = browser.value("[...document.querySelectorAll('#layers i')].map(each => each.title)")
        assert titles == ["layer 0: CPU", "layer 1: Mock0", "output: Mock0"]
        browser.enter("prompt", "go")
        browser.wait("document.querySelector('.assistant > .text').textContent")
        eventually(lambda: server.metrics()["requests_processing"] == 1)
        browser.value("document.getElementById('send').click()")
        browser.wait(IDLE)
        eventually(lambda: server.metrics()["requests_cancelled_total"] == 1)
