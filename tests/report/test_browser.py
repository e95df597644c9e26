"""The page in headless Chromium."""

import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.mark.parametrize("kind", ["two classes", "102 classes", "awkward names", "table"])
def test_the_page_is_quiet_whole_and_fits_a_phone(browser, make, awkward_names, kind):
    labels = {"two classes": ("cat", "dog"), "102 classes": tuple(f"species {n}" for n in range(102))}
    if kind == "table":
        path = make.page(*make.table(awkward_names[-2:], (awkward_names[0], awkward_names[-1])))
    else:
        path = make.page(make.crowded(labels.get(kind, awkward_names), name=awkward_names[-1]))
    page, events, requests = browser.new_page(), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda found: events.append(found))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")

    for width in (1280, 768, 320):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
    assert requests == [path.as_uri()]
    assert events == []
    page.close()


def test_a_mistake_opens_by_keyboard_and_the_classes_fit_a_phone(browser, make):
    labels = ("Granny-Smith-apples-from-the-north", "dog", "speed limit 120")
    run = make.crowded(labels, make.samples(labels, 30_000, side=500), wrong=0.4)
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto(make.page(run).as_uri())
    assert page.locator("#classes .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.locator("#classes").get_by_text("taken for dog").first.is_visible()

    small, opened = page.locator("#mistakes button").first, page.locator("dialog:visible")
    assert opened.count() == 0
    small.press("Enter")
    large, *examples = (picture.bounding_box() for picture in opened.locator("img").all())
    assert large["width"] > 1.8 * small.bounding_box()["width"] and len(examples) == 2
    assert all(box["x"] + box["width"] <= 360 and box["y"] + box["height"] <= 740 for box in examples)
    page.keyboard.press("Escape")
    assert opened.count() == 0
    page.close()
