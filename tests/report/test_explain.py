import numpy as np
import pytest
from PIL import Image

from zoo.api.explain import explain
from zoo.data.pictures.geometry import Geometry
from zoo.errors import UsageError, ZooError
from zoo.inputs.pictures import Pictures
from zoo.progress import collected_notices
from zoo.runtime.metadata import Metadata

SQUARE = Geometry(32, 32)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spotted(*spots):
    """A wide, dark picture with a red spot at each given fraction of its width and height."""
    picture = np.full((200, 400, 3), 40, np.uint8)
    for across, down in spots:
        left, top = round(across * 400) - 10, round(down * 200) - 10
        picture[top : top + 20, left : left + 20, 0] = 255
    return picture


def red_finder(make, geometry=SQUARE, bias=0):
    """A model whose log odds of "spot" grow with the red that it sees."""
    weights = np.zeros((geometry.height * geometry.width, 3, 2))
    weights[:, :2, 1] = 0.003, -0.003
    return make.model(
        Metadata("classification", ("clean", "spot"), Pictures(geometry)), weights.reshape(-1, 2), [0, bias]
    )


def peak(heat):
    return tuple((np.argwhere(heat == heat.max())[0] / heat.shape)[::-1])


@pytest.mark.parametrize(
    ("geometry", "spot", "unseen"),
    [
        (SQUARE, (0.2, 0.8), []),
        (SQUARE, (0.97, 0.06), []),
        (Geometry(48, 16), (0.7, 0.3), []),
        (Geometry(32, 32, "pad"), (0.85, 0.2), []),
        (Geometry(32, 32, "crop"), (0.32, 0.7), [(0.9, 0.5)]),
        (Geometry(32, 32, region=(0.5, 0.0, 1.0, 0.5)), (0.6, 0.4), [(0.2, 0.8)]),
        (Geometry(32, 32, "pad", region=(0.0, 0.5, 0.6, 1.0)), (0.5, 0.6), [(0.9, 0.2)]),
    ],
)
def test_the_heat_lies_on_the_evidence(make, geometry, spot, unseen):
    found = explain(red_finder(make, geometry), spotted(spot, *unseen))
    assert found.label == found.prediction.label == "spot"
    assert peak(found.heat) == pytest.approx(spot, abs=0.08)
    drawn = np.asarray(Image.open(found.path)).astype(int)
    assert drawn.shape[:2] == found.heat.shape == (320, 640)
    assert peak(drawn[..., 1] - drawn[..., 2]) == pytest.approx(spot, abs=0.1)
    for across, down in unseen:
        assert found.heat[int(down * 320), int(across * 640)] == 0


def test_a_certain_answer_is_explained_as_well_as_a_doubtful_one(make):
    doubtful, certain = (explain(red_finder(make, bias=bias), spotted((0.2, 0.8))) for bias in (0, 50))
    assert certain.prediction.confidence == 1
    assert doubtful.heat.max() > 1
    assert np.allclose(certain.heat, doubtful.heat, atol=1e-3)


def test_evidence_that_is_repeated_shows_in_each_place(make, monkeypatch):
    model = red_finder(make)

    def any_red(_session, batch, _extras):
        chance = 0.999 if batch[..., 0].max() > 150 else 0.001
        return {"probabilities": np.float32([[1 - chance, chance]]), "unknown": [False], "embedding": [0]}

    monkeypatch.setattr(model, "_run", any_red)
    heat = explain(model, spotted((0.2, 0.2), (0.8, 0.8))).heat
    assert min(heat[64, 128], heat[256, 512]) > 5
    assert heat[64, 512] == pytest.approx(0, abs=0.01)


def test_another_class_can_be_explained(make):
    model, picture = red_finder(make), spotted((0.2, 0.8))
    found = explain(model, picture, label="clean")
    assert (found.label, found.prediction.label) == ("clean", "spot")
    assert peak(-found.heat) == pytest.approx((0.2, 0.8), abs=0.08)
    with pytest.raises(UsageError, match="Did you mean 'spot'"):
        explain(model, picture, label="spots")


def test_a_picture_is_explained_upright(make, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(spotted((0.2, 0.8)))).save("turned.jpg", exif=exif)
    red_finder(make)
    assert peak(explain(tmp_path, "turned.jpg").heat) == pytest.approx((0.2, 0.8), abs=0.08)


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (2, 900), (500, 400)])
def test_a_plain_picture_of_any_shape_takes_few_passes_and_gets_no_heat(make, monkeypatch, fit, size):
    model, passes = red_finder(make, Geometry(32, 32, fit)), []
    run = model._run
    monkeypatch.setattr(
        model, "_run", lambda session, batch, extras: passes.append(len(batch)) or run(session, batch, extras)
    )
    with collected_notices() as notices:
        found = explain(model, Image.new("RGB", size, "navy"))
    assert sum(passes) <= 80
    assert not found.heat.any()
    assert "No single part" in notices[0]


def test_no_file_is_replaced_unless_it_is_named_and_never_the_picture(make, tmp_path):
    model, picture = red_finder(make), tmp_path / "a.png"
    Image.fromarray(spotted((0.5, 0.5))).save(picture)
    before = picture.read_bytes()
    assert [explain(model, picture).path.name for _ in range(2)] == ["a-heatmap.png", "a-heatmap-2.png"]
    assert Image.open(explain(model, picture, "maps/a.JPG").path).format == "JPEG"
    for given, output in [(picture, "a.png"), ("a.png", "maps/../a.png"), (Image.open(picture), picture)]:
        with pytest.raises(UsageError, match="is an input"):
            explain(model, given, output)
    assert picture.read_bytes() == before


def test_mistakes_get_a_message(make, tmp_path):
    model = red_finder(make)
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(UsageError, match="not a file"):
        explain(model, tmp_path)
    with pytest.raises(ZooError, match=r"empty\.jpg"):
        explain(model, "empty.jpg")
    with pytest.raises(UsageError, match=r"end in one of \.png"):
        explain(model, spotted(), "model.onnx")
    with pytest.raises(UsageError, match="takes a table"):
        explain(make.table()[1], spotted())
