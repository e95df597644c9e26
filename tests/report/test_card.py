"""The model card."""

import html
import re

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import zoo


def test_the_hub_reads_the_task_the_licence_and_the_figure(trained):
    card = ModelCard.load(trained.folder / "README.md")
    assert (card.data.pipeline_tag, card.data.license) == ("image-classification", "other")
    (result,) = card.data.eval_results
    assert (result.metric_type, result.dataset_split) == ("accuracy", "valid")
    assert result.metric_value == pytest.approx(trained.accuracy, abs=1e-4)
    for fact in ("blue, green, red", trained.metrics["headline"], "this model: cc0."):
        assert fact in card.text
    assert ".png" not in card.content and str(trained.data.parent) not in card.content


def test_names_stay_text(paint, tiny, tmp_path):
    names = ["<b>a|b", "![x](y) *z* _w_", "# `c` &amp; $d$"]
    data = paint(
        tmp_path / "a: [b]", classes=dict(zip(names, [(200, 0, 0), (0, 200, 0), (0, 0, 200)], strict=True))
    )
    card = ModelCard.load(
        zoo.train(data, tmp_path / "model", backbone=tiny, task="classification").folder / "README.md"
    )
    assert card.data.model_name == "a: [b]"
    page = MarkdownIt().enable("table").render(card.text)
    cells = re.findall(r"<td[^>]*>([^<]*)</td>", page)
    assert set(names) <= set(map(html.unescape, cells))
    assert not re.search("<(b|img|em|a)[ >]", page)


@pytest.mark.parametrize("change", [lambda text: text.replace("## Use", "## My use"), lambda _text: "Mine."])
def test_only_an_untouched_card_is_replaced(colours, tiny, tmp_path, change):
    def train(size):
        return zoo.train(colours, tmp_path / "model", backbone=tiny, size=size, force=True).folder

    card = train(16) / "README.md"
    assert "20×20" in (train(20) / "README.md").read_text("utf-8")
    card.write_text(own := change(card.read_text("utf-8")), "utf-8")
    for size in (24, 28):
        with pytest.warns(zoo.ZooWarning, match="Your own README.md was kept"):
            assert f"{size}×{size}" in (train(size) / "README.2.md").read_text("utf-8")
    assert card.read_text("utf-8") == own
