import shutil
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from zoo.data.audit import scanning
from zoo.data.audit.groups import check_groups
from zoo.data.audit.survey import survey_pictures, survey_rows
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.splits import folds
from zoo.errors import UsageError


@pytest.fixture
def shoot(tmp_path):
    random = np.random.default_rng(0)

    def shoot(name, label="a", second=None, camera="X100", **more):
        exif = Image.Exif()
        if second is not None:
            exif[0x110] = camera
            time = datetime(2024, 5, 1, 23, 59, 58) + timedelta(seconds=second)
            exif.get_ifd(0x8769)[0x9003] = time.strftime("%Y:%m:%d %H:%M:%S")
        path = tmp_path / f"{name}.jpg"
        Image.fromarray(random.integers(0, 256, (3, 4, 3), np.uint8)).resize((40, 30)).save(path, exif=exif)
        return Sample(name, path, label, **more)

    return shoot


def copy(sample, name, **changes):
    return replace(
        sample, id=name, source=shutil.copy(sample.source, sample.source.with_stem(name)), **changes
    )


def ids(samples):
    return sorted(sample.id for sample in samples)


def groups(found):
    samples = [sample for split in found.dataset.splits.values() for sample in split]
    return sorted(ids(s for s in samples if s.group == group) for group in {s.group for s in samples})


def test_unreadable_files_are_named_and_left_out(shoot):
    good, half, empty, gone, loose = map(shoot, ["good", "half", "empty", "gone", "loose"])
    half.source.write_bytes(half.source.read_bytes()[:-100])
    empty.source.write_bytes(b"")
    loose.source.write_bytes(b"")
    gone.source.unlink()
    dataset = Dataset([half, good], [empty], [gone], [loose], [Skipped("notes.txt", "not a picture")])
    for _ in range(2):
        found = survey_pictures(dataset, unlabelled=True)
        assert groups(found) == [["good"]]
        assert [skipped.path for skipped in found.dataset.skipped] == [
            "notes.txt",
            "half",
            "empty",
            "gone",
            "loose",
        ]
    assert found.typical_size == (40, 30)
    assert found.grouping == ""
    assert survey_pictures(dataset).dataset.unlabelled == [loose]
    assert survey_pictures(Dataset([empty])).dataset.train == []
    assert survey_pictures(Dataset()).duplicates == []


def test_a_picture_is_decoded_again_only_when_it_changes(shoot, monkeypatch):
    samples = [shoot("one"), shoot("two")]
    before = survey_pictures(Dataset(samples))
    decoded, audited = [], scanning.audited
    monkeypatch.setattr(
        scanning, "audited", lambda path, *rest: decoded.append(path.stem) or audited(path, *rest)
    )
    shoot("two")
    after = survey_pictures(Dataset(samples))
    assert decoded == ["two"]
    assert [before.digest(sample) == after.digest(sample) for sample in samples] == [True, False]


def test_conflicts_and_leaks(shoot):
    a, b, c, d = map(shoot, "abcd")
    train = [a, copy(a, "a2", label="other"), b, shoot("p1", group="patient")]
    valid = [copy(b, "b2"), c, shoot("p2", group="patient")]
    found = survey_pictures(Dataset(train, valid, [copy(c, "c2"), d, copy(d, "d2")]))
    assert list(map(ids, found.duplicates)) == [["a", "a2"], ["b", "b2"], ["c", "c2"], ["d", "d2"]]
    assert list(map(ids, found.conflicts)) == [["a", "a2"]]
    assert list(map(ids, found.leaks)) == [["b", "b2"], ["c", "c2"]]
    train, valid = found.dataset.train, found.dataset.valid
    assert ids(found.seen(train) - set(train)) == ["b2", "p2"]
    assert ids(found.seen([*train, *valid]) & set(found.dataset.test)) == ["c2"]
    assert found.grouping == "4 sets of copies and 1 named group"


def test_equal_rows_are_not_copies():
    rows = np.array([[1, 2], [1, 2.001], [1, 2]], np.float32)
    found = survey_rows(Dataset([Sample(str(i), row, "a") for i, row in enumerate(rows)], columns=["x", "y"]))
    assert groups(found) == [["0"], ["1"], ["2"]]
    assert (found.dataset.columns, found.typical_size, found.duplicates) == (["x", "y"], (0, 0), [])


@pytest.mark.parametrize(
    ("peaks", "white"),
    [([90, 3000], 4095), ([900], 1023), ([3000, 50000], 65535), ([3000] * 20 + [65535], 4095)],
)
def test_one_white_from_the_training_pictures(tmp_path, peaks, white):
    samples = []
    for index, peak in enumerate([*peaks, 60000]):
        Image.fromarray(np.array([[index, peak]], np.uint16)).save(tmp_path / f"{index}.png")
        samples.append(Sample(str(index), tmp_path / f"{index}.png", "a"))
    assert survey_pictures(Dataset(samples[:-1], samples[-1:])).decoding.white == white


def test_bursts(shoot):
    samples = [shoot(f"b{second}", second=second) for second in (0, 3, 7)]
    samples += [shoot("later", second=90), shoot("other", second=1, camera="D40"), shoot("undated")]
    found = survey_pictures(Dataset(samples))
    assert groups(found) == [["b0", "b3", "b7"], ["later"], ["other"], ["undated"]]
    assert found.grouping == "1 burst"


@pytest.mark.parametrize("step", [0, 2])
def test_classes_shot_in_one_run_can_still_be_split(shoot, step):
    samples = [shoot(f"{i:02}", "ab"[i // 20], second=step * i) for i in range(40)]
    found = survey_pictures(Dataset(samples))
    assert list(map(len, groups(found))) == [4] * 10
    if step:
        assert groups(found)[0] == ["00", "01", "02", "03"]
    assert len(set(zip(folds(found.dataset.train, 5, 0), (s.label for s in samples), strict=True))) == 10
    assert "unbroken run" in found.grouping
    assert found.one_scene == ["a", "b"]


def test_a_long_run_is_cut_at_its_pauses(shoot):
    seconds = np.cumsum([8 if i in (7, 11, 19, 25) else 1 for i in range(30)]).tolist()
    found = survey_pictures(Dataset([shoot(f"{i:02}", second=second) for i, second in enumerate(seconds)]))
    assert list(map(len, groups(found))) == [7, 4, 8, 6, 5]


@pytest.mark.parametrize("by", ["patient", "Patient", "subfolder", r"^p\d+", r"p(\d+)_\w"])
def test_named_groups(shoot, by):
    names = {"p1_x": "a", "p1_y": "b", "p2_x": "a", "p2_y": "b"}
    samples = [shoot(n, label, fields={"patient": n[:2], "subfolder": n[:2]}) for n, label in names.items()]
    found = survey_pictures(Dataset([*samples, shoot("q", fields={"patient": ""}), shoot("r")]), group=by)
    assert groups(found) == [["p1_x", "p1_y"], ["p2_x", "p2_y"], ["q"], ["r"]]


def test_all_kinds_of_group_are_joined(shoot):
    first = shoot("a", second=0)
    samples = [
        first,
        copy(first, "p1_b"),
        shoot("c", second=2),
        shoot("p1_d", group="g"),
        shoot("e", group="g"),
    ]
    assert groups(survey_pictures(Dataset([*samples, shoot("z")]), r"p\d")) == [
        ["a", "c", "e", "p1_b", "p1_d"],
        ["z"],
    ]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("patent", "Did you mean 'patient'"),
        ("(", "regular expression"),
        ("subfolder", "folders"),
        ("jpg", "one group"),
    ],
)
def test_a_group_that_cannot_work(shoot, by, message):
    with pytest.raises(UsageError, match=message):
        samples = [shoot(name, fields={"patient": name}) for name in "ab"]
        check_groups(survey_pictures(Dataset(samples), group=by).dataset.train, by)
