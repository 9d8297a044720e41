import pytest

import dglab

pytest.importorskip("playwright.sync_api", reason='needs pip install ".[browser]"')

from tools.browser import CHROMIUM, chromium

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")]

STATE = """() => {
    const shown = [...document.querySelectorAll("section")].filter((slide) => slide.checkVisibility());
    const body = shown[0].querySelector("main");
    const isFraction = ({ children: [above, below] }) =>
        above.getBoundingClientRect().bottom <= below.getBoundingClientRect().top;
    return {
        places: shown.map((slide) => [...slide.parentNode.children].indexOf(slide)),
        fits: body.scrollHeight <= body.clientHeight && body.getBoundingClientRect().bottom <= innerHeight,
        pictures: [...body.querySelectorAll("img")].map((image) => image.naturalWidth > 0 && image.height > 100),
        fractions: [...body.querySelectorAll("mfrac")].map(isFraction),
    };
}"""


def test_the_arrow_keys_turn_slides_that_need_no_network():
    address = dglab.slides(3).resolve().as_uri()
    with chromium() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.context.set_offline(True)
        page.set_viewport_size({"width": 1280, "height": 720})
        page.goto(address)
        states = []
        for _ in range(page.locator("section").count()):
            states.append(page.evaluate(STATE))
            page.keyboard.press("ArrowRight")
        page.keyboard.press("ArrowLeft")
        assert page.evaluate(STATE)["places"] == [len(states) - 2]
    assert [request for request in requests if not request.startswith("data:")] == [address]
    assert [state["places"] for state in states] == [[place] for place in range(len(states))]
    assert all(state["fits"] for state in states)
    for part in ("pictures", "fractions"):
        drawn = [each for state in states for each in state[part]]
        assert drawn and all(drawn)
