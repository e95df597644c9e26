import base64
import io
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from zoo.data.pictures.geometry import Geometry
from zoo.data.samples import Sample, Skipped
from zoo.inputs.pictures import Pictures
from zoo.report.page import evaluation_page
from zoo.tasks.classification.metrics import ClassEpoch, ClassEvaluation
from zoo.tasks.results import Audit
from zoo.text import printable


class Page(HTMLParser):
    """The tags of a page, and the text and pictures that follow each id. Those that open larger are apart."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.tags, self.texts, self.pictures, self.section = set(), {"top": ""}, {}, "top"
        self.opened, self.is_opened = [], False
        self.feed(self.source)
        self.text = " ".join(self.texts.values())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.is_opened |= tag == "dialog"
        if tag == "img" and self.is_opened:
            self.opened[-1].append(attributes["src"])
        if tag == "dialog":
            self.opened.append([])
        if self.is_opened:
            return
        self.section = attributes.get("id", self.section)
        self.texts[self.section] = self.texts.get(self.section, "") + ("|" if tag == "td" else "")
        if tag == "img":
            self.pictures.setdefault(self.section, []).append(attributes["src"])

    def handle_endtag(self, tag):
        self.is_opened &= tag != "dialog"

    def handle_data(self, data):
        self.texts[self.section] += "" if self.is_opened else data


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))


def test_a_run_shows_its_figures_and_every_link_leads_somewhere(make):
    run = make.crowded(("cat", "dog"))
    page = Page(make.page(run))
    assert run.evaluation.headline in page.texts["top"]
    (a, b), (c, d) = run.evaluation.confusion
    assert f"cat|{a}|{b}\ndog|{c}|{d}" in page.texts["confusion"]
    assert f"{run.evaluation.per_class['dog'].recall:.1%}" in page.texts["classes"]
    assert f"{run.evaluation.strays_caught} of 40" in page.texts["top"]
    assert "temperature of 0.7" in page.texts["confidence"]
    assert "99.0%" in page.texts["operating-point"]
    assert "Smoothed" in page.texts["training"]
    assert len(page.pictures["mistakes"]) == len(run.evaluation.mistakes) > 0
    assert set(re.findall('href="#(.*?)"', page.source)) <= set(page.texts)


def test_a_mistake_opens_larger_beside_an_example_of_each_class(make):
    shades = {"cat": 0, "dog": 120, "fox": 240}
    samples = [
        Sample(f"{label}/{n}", np.full((600, 600, 3), shade, np.uint8), label)
        for label, shade in shades.items()
        for n in range(10)
    ]
    run = make.run(tuple(shades), samples)
    page, mistakes = Page(make.page(run)), run.evaluation.mistakes
    assert mistakes
    for answer, small, opened in zip(mistakes, page.pictures["mistakes"], page.opened, strict=False):
        own, said = shades[answer.sample.label], list(shades.values())[answer.predicted]
        assert [pixels(uri).mean() for uri in opened] == pytest.approx([own, own, said], abs=2)
        assert len(pixels(opened[0])) > 2 * len(pixels(small))
    label, answer, _ = run.evaluation.confusions[0]
    assert re.search(f"\\|{label}taken for {answer} ", page.texts["classes"])


def test_names_stay_text(make, awkward_names):
    plain = Page(make.page(make.crowded(tuple("abcdefghi"))))
    page = Page(make.page(make.crowded(awkward_names, name=awkward_names[2])))
    assert page.tags == plain.tags
    assert all(uri.startswith("data:image/") for uris in page.pictures.values() for uri in uris)
    for name in awkward_names[:-1]:
        assert printable(name) in page.texts["classes"]


def test_column_names_stay_text_in_the_plot(make, awkward_names):
    plain = Page(make.page(*make.table()))
    page = Page(make.page(*make.table(awkward_names[:2], (awkward_names[2], "나이"))))
    assert page.tags == plain.tags
    assert f"2 × {awkward_names[2]} - 1 × 나이 - 1 > 0" in page.texts["decisions"]
    assert ">나이</text>" in page.source


@pytest.mark.parametrize("folder", ["/home/ada/photos/", "C:\\Users\\ada\\photos\\"])
def test_no_local_path_is_shown(make, folder):
    samples = [
        replace(s, id=f"{folder}{s.label}/{n}.png") for n, s in enumerate(make.samples(("a", "b"), 40))
    ]
    run = make.crowded(("a", "b"), samples)
    page = Page(make.page(run, recipe=f"data = '{folder}'\n[backbone]\nfiles = ['{folder}w.h5']"))
    assert "ada" not in page.text.replace("readable", "").replace("metadata", "")
    assert "a/0.png is shrunk" in page.texts["top"]
    assert run.evaluation.mistakes[0].sample.id.removeprefix(folder) in page.texts["mistakes"]
    assert 'data = "photos"' in page.texts["recipe"]


def test_a_set_with_two_labels_shows_both_and_is_shown_once(make):
    cat, dog, other_cat = make.samples(("cat", "dog"), 3)
    copies = [[cat, other_cat, dog, cat]]
    page = Page(make.page(make.run(audit=Audit(duplicates=copies, conflicts=copies))))
    assert len(page.pictures["data"]) == 2
    assert "cat/0.png" in page.texts["data"]
    assert "dog/1.png" in page.texts["data"]


def test_the_grid_shows_what_the_network_sees(make):
    picture = np.zeros((8, 16, 3), np.uint8)
    picture[:, :8] = 255
    run = make.run(samples=[Sample(label, picture, label) for label in ("cat", "dog")])
    run = replace(run, metadata=replace(run.metadata, input=Pictures(Geometry(16, 16, "pad"))))
    page = Page(make.page(run, preprocess=lambda batch: -np.float32(batch.transpose(0, 3, 1, 2))))
    given, fitted, seen = map(pixels, page.pictures["preprocessing"][::2])
    assert np.array_equal(given, picture)
    assert np.array_equal(fitted[4:12], picture)
    assert (fitted[:4] == 128).all()
    assert np.array_equal(seen[4:12], 255 - picture)


def test_a_run_with_nothing_measured_and_its_files_gone(make):
    epochs = [ClassEpoch(0), ClassEpoch(1, train_loss=float("nan"), step_losses=[1.0, float("inf")])]
    run = make.run(evaluation=ClassEvaluation(("cat", "dog"), []), epochs=epochs)
    run = replace(run, audit=Audit(duplicates=[run.train[:2]]))
    run.train[0].source.unlink()
    page = Page(make.page(run))
    assert "not measured" in page.texts["top"]
    assert "no longer be read" in page.texts["data"]
    assert "classes" not in page.texts
    assert not re.search(r' d="[^"]*(nan|inf)', page.source)


def test_an_evaluation_names_what_it_could_not_score(make, tmp_path):
    run = make.run(("cat", "dog", "absent"), make.samples(("cat", "dog"), 9), wrong=0)
    skipped = [Skipped("/home/ada/photos/cat/half.jpg", "the file is cut off")]
    text = evaluation_page(replace(run.evaluation, skipped=skipped), run.metadata, "pets")
    (tmp_path / "e.html").write_text(text, "utf-8")
    page = Page(tmp_path / "e.html")
    assert "1 file could not be scored" in page.texts["top"]
    assert "|cat/half.jpg|the file is cut off" in page.texts["data"]
    assert "Every answer was right" in page.texts["mistakes"]
    assert "|absent|0\n|–|\n|–|–" in page.texts["classes"]


@pytest.mark.parametrize("classes", [150, 1000])
def test_the_largest_page_is_under_5_mb(make, classes):
    labels = tuple(f"{number} {'고양이' * 40}" for number in range(classes))
    run = make.crowded(
        labels, make.samples(labels, 100_000, side=448), wrong=0.9, epochs=make.epochs(600, 100)
    )
    path = make.page(run, diagram="x" * 400_000)
    assert path.stat().st_size < 5_000_000


@pytest.mark.parametrize("kind", ["pictures", "table"])
def test_the_snippet_runs_the_file(make, tmp_path, kind):
    if kind == "table":
        run, predictor = make.table()
        given = run.train[0]
    else:
        run, given = make.run(), tmp_path / "picture.jpg"
        predictor = make.model(run.metadata, make.random.normal(0, 0.0003, (16 * 16 * 3, 2)))
        Image.open(run.train[0].source).crop((0, 0, 30, 20)).save(given)
    texts = Page(make.page(run, predictor)).texts
    assert texts["install"].strip() == "pip install numpy onnxruntime" + " pillow" * (kind == "pictures")
    snippet = texts["snippet"].partition("Intervals of")[0].strip()
    assert len(snippet.splitlines()) < 15
    done = subprocess.run(
        [sys.executable, "-c", snippet], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    [expected] = predictor.predict([given])
    label, confidence, *_ = done.stdout.split()
    assert (label, float(confidence)) == (expected.label, pytest.approx(expected.confidence, abs=1e-3))
