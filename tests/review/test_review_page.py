"""The review page in headless Chromium."""

import json
import shutil
from pathlib import Path

import pytest

import zoo

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x onerror=alert(1)>&amp;<!--<script>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def opened(browser):
    """Opens a review at phone width. The page must ask for nothing else, and raise no error or dialog."""
    context = browser.new_context(viewport={"width": 360, "height": 640}, has_touch=True)
    context.set_default_timeout(20_000)
    page, events = context.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda found: events.append(found))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))

    def open_page(review):
        page.goto(review.path.absolute().as_uri())
        return page

    yield open_page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert events == []
    context.close()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, action=None):
    with page.expect_download() as download:
        action() if action else press(page, "Control+s")
    download.value.save_as("corrections.json")
    return json.loads(Path("corrections.json").read_text("utf-8"))["corrections"]


@pytest.mark.parametrize("by", ["keyboard", "touch"])
def test_change_five_labels_reload_save_and_train(home, opened, run, read, contents, by):
    before, review = contents("photos", "new"), zoo.review("model", ["photos", "new"])
    page, wanted, classes = opened(review), {}, ["blue", "green", "red"]
    for path in review.unlabelled[:5]:
        assert page.text_content("#name") == path
        other = (classes.index(page.text_content(".choice[aria-pressed=true] bdi")) + 1) % 3
        wanted[home / path] = classes[other]
        press(page, str(other + 1)) if by == "keyboard" else page.locator(".choice").nth(other).tap()
    page.reload()
    assert (page.text_content("#tally"), page.text_content("#position")) == ("5 of 18 done, not saved", "6.")
    for button in page.locator("nav button, #save, .choice").all():
        box = button.bounding_box()
        assert min(box["width"], box["height"]) >= 44 and box["x"] + box["width"] <= 360
        assert box["y"] + box["height"] <= 640
    assert len(saved(page, page.locator("#save").tap if by == "touch" else None)) == 5

    assert page.text_content("code") == review.command
    assert "Corrections: 5 added." in run(*review.command.split()[1:], "-o", "again").stderr
    assert zoo.Model("again").metrics["training_samples"] == 41
    added = read("photos", corrections="corrections.json").train[36:]
    assert {Path(sample.id): sample.label for sample in added} == wanted
    assert contents("photos", "new") == before

    page = opened(second := zoo.review("again", "new"))
    assert len(second.unlabelled) == 13
    press(page, "Enter")
    assert [each["picked"] for each in saved(page)] == [True] * 6
    press(page, *["Enter"] * 12)
    assert [each["picked"] for each in saved(page)] == [False] * 18


def test_new_classes_leaving_out_undo_and_suspects(home, opened):
    Path("photos/red/0-0.png").rename("photos/blue/wrong.png")
    Path("photos/red/0-1.png").rename("photos/green/wrong.png")
    page = opened(zoo.review("model", ["photos", "new"], count=7, random=True))
    page.keyboard.type("navy 2\n")
    press(page, "4", "Delete", "1")
    page.reload()
    press(page, "Control+z", "ArrowRight")
    page.keyboard.type("GRE\n")
    assert "but it looks like red" in page.text_content("#reason")
    press(page, "Enter", "3")
    *first, kept, changed = found = saved(page)
    assert [each.get("label") for each in first] == ["navy 2", "navy 2", None, "green"] and first[2][
        "leave_out"
    ]
    assert ([kept["label"]], changed["label"]) == (kept["was"], "red")
    assert not any(each["picked"] for each in found)


def test_a_held_key_answers_one_picture(home, opened):
    page = opened(zoo.review("model", "new"))
    for _ in range(5):
        page.keyboard.down("Enter")
    assert page.text_content("#tally").startswith("1 of 18")


def test_80_classes_and_markup(home, opened, paint, tiny):
    colours = {f"kind {n}": (n % 5 * 60, n // 5 % 4 * 80, n // 20 * 80) for n in range(79)}
    paint(home / "many", 2, colours | {MARKUP: (255, 255, 255)}, spread=2)
    Path("<b>new").mkdir()
    for number, file in enumerate(Path("new").iterdir()):
        file.rename(f"<b>new/{MARKUP}{number}.png")
    model = zoo.train("many", "<i>model", backbone=tiny, find_related=False, task="classification")
    page = opened(review := zoo.review(model, "<b>new"))
    assert page.text_content("#name") == review.unlabelled[0] and page.text_content("h1 span") == "<b>new"
    assert page.locator(".choice").count() == 80
    second = model.predict(review.unlabelled[0])[0].top[1].label
    press(page, "2")
    page.keyboard.type("kind 7\n")
    page.keyboard.type("onerr\n")
    page.locator(".choice", has_text="kind 78").tap()
    assert [each["label"] for each in saved(page)] == [second, "kind 7", MARKUP, "kind 78"]
    assert page.locator("img[src=x], i, h1 b").count() == 0 and page.locator("script").count() == 2


def test_tags_are_toggled(home, opened, models):
    page = opened(zoo.review(models("multilabel"), "new/green-1-0.png"))
    press(page, "1", "2")
    page.keyboard.type("dusty\n")
    press(page, "Enter")
    assert [each["tags"] for each in saved(page)] == [["dusty", "warm"]]


def test_numbers_are_typed(home, opened, models):
    page = opened(review := zoo.review(model := models("regression"), "new"))
    page.keyboard.type("-12.5\n\n")
    page.keyboard.type("-\n")  # no number, so it is not taken
    expected = model.predict(review.unlabelled[1])[0].values["level"].value
    assert [each["values"]["level"] for each in saved(page)] == [-12.5, pytest.approx(expected, abs=0.1)]


def test_a_slip_is_asked_about_though_the_browser_remembers_it(home, opened, tiny):
    page = opened(zoo.review("model", "new"))
    slip = page.text_content("#name")
    press(page, "1" if "red" in slip else "3")
    saved(page)
    zoo.train("photos", "again", backbone=tiny, corrections="corrections.json")
    page = opened(review := zoo.review("again", "new"))
    assert review.suspects == [str(home / slip)] and page.text_content("#tally") == "0 of 18 done"
    page.locator("#overview button").last.tap()
    page.keyboard.type(f"{Path(slip).name[:3]}\n")
    saved(page)
    model = zoo.train("photos", "third", backbone=tiny, corrections="corrections.json")
    assert (model.metrics["training_samples"], model.metrics["audit"]["suspect_labels"]) == (37, [])


def test_a_random_page_counts_the_earlier_picks_that_it_would_have_drawn(home, opened, corrections):
    drawn = zoo.review("model", "new", random=True).unlabelled
    file = corrections("c.json", {drawn[place]: {"label": "red", "picked": True} for place in (1, 9)})
    page = opened(zoo.review("model", "new", random=True, corrections=file))
    press(page, *["Enter"] * 4)
    fair = {Path(each["path"]) for each in saved(page) if not each["picked"]}
    assert fair == {home / path for path in drawn[:5]}


def test_a_corrected_label_of_a_test_set_is_not_learnt(home, opened, paint, run):
    paint(home / "exam", 4, seed=2)
    Path("exam/red/2-0.png").rename("exam/blue/wrong.png")
    page = opened(review := zoo.review("model", "exam"))
    press(page, "3")
    saved(page)
    assert "Corrections: 1 for other data." in run(*review.command.split()[1:], "-o", "again").stderr
    evaluation = zoo.evaluate("again", "exam")
    assert (zoo.Model("again").metrics["training_samples"], evaluation.count) == (36, 12)
    assert evaluation.accuracy == 1
