"""Every format describes the same pictures here, and must give the same crops and tags."""

import csv
import json
import shutil
import socket
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

import zoo
from zoo.data.audit.survey import survey_pictures
from zoo.data.crop_groups import of_one_picture, without_recurring
from zoo.data.feedback.contents import sha256_of
from zoo.data.pictures.decode import TO_UPRIGHT
from zoo.options import Choice
from zoo.preparation.reading import read_dataset

WIDTH, HEIGHT = 80, 50
COLOURS = {"red": (220, 0, 0), "blue": (0, 0, 220)}
NAMES = list(COLOURS)
BOXES = {
    "a": [("red", 8, 5, 24, 10), ("blue", 40, 25, 16, 20)],
    "b": [("blue", 0, 0, 32, 15)],
    "c": [],
}
"""By picture, each box's class, left, top, width and height."""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LABEL_STUDIO_BASE_DATA_DIR", str(tmp_path / "studio"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("An export led to the network."))


def put(path, content):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def drawn(boxes, seed):
    pixels = np.random.default_rng(seed).integers(90, 160, (HEIGHT, WIDTH, 3), np.uint8)
    for name, left, top, width, height in boxes:
        pixels[top : top + height, left : left + width] = COLOURS[name]
    return Image.fromarray(pixels)


def pictures(folder, boxes=BOXES):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for stem, own in boxes.items():
        drawn(own, list(f"{folder}{stem}".encode())).save(Path(folder, f"{stem}.png"))


def coco_content(boxes=BOXES, size=(WIDTH, HEIGHT)):
    return {
        "images": [{"id": s, "file_name": f"{s}.png", "width": size[0], "height": size[1]} for s in boxes],
        "categories": [{"id": 7 + index, "name": name} for index, name in enumerate([*NAMES, "unused"])],
        "annotations": [
            {"image_id": stem, "category_id": 7 + NAMES.index(name), "bbox": box}
            for stem, own in boxes.items()
            for name, *box in own
        ],
    }


def coco():
    pictures("data/images")
    return put("data/annotations/all.json", coco_content())


def createml():
    def box(name, x, y, w, h):
        return {"label": name, "coordinates": {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h}}

    pictures("data")
    images = [{"image": f"{s}.png", "annotations": [box(*one) for one in own]} for s, own in BOXES.items()]
    return put("data/x.json", images)


def voc(folder="data/Annotations", images="data/JPEGImages", boxes=BOXES):
    pictures(images, boxes)
    for stem, own in boxes.items():
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax>"
            f"<ymax>{y + h}</ymax></bndbox></object>\n"
            for name, x, y, w, h in own
        )
        put(f"{folder}/{stem}.xml", f"<annotation><filename>old.jpg</filename>\n{objects}</annotation>")
    return Path(folder)


def yolo():
    pictures("data/images")
    for stem, own in BOXES.items():
        lines = [
            f"{NAMES.index(name)} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT}\n"
            for name, x, y, w, h in own
        ]
        put(f"data/labels/{stem}.txt", "".join(lines))
    return put("data/data.yaml", "train: /elsewhere/images\nnames:\n  0: red\n  1: blue\n")


def cvat_file(**inner):
    images = (
        f'<image id="{s}" name="{s}.png" width="80" height="50">{x}</image>\n' for s, x in inner.items()
    )
    return put(
        "data/annotations.xml", f"<annotations><version>1.1</version>\n{''.join(images)}</annotations>"
    )


def cvat(extra=""):
    def box(name, x, y, w, h):
        return f'<box label="{name}" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"/>'

    pictures("data/images")
    return cvat_file(**{stem: "".join(box(*one) for one in own) + extra for stem, own in BOXES.items()})


def region(name, x, y, w, h):
    shares = {"x": x / WIDTH, "y": y / HEIGHT, "width": w / WIDTH, "height": h / HEIGHT}
    return {key: 100 * share for key, share in shares.items()} | {"rectanglelabels": [name]}


def task(address, *annotations, control="label"):
    """Each annotation is a list of values."""
    results = [[{"from_name": control, "value": value} for value in values] for values in annotations]
    return {"data": {"image": address}, "annotations": [{"result": result} for result in results]}


def studio():
    pictures("data/mine")
    tasks = [task(f"/data/upload/3/0a1b2c3d-{s}.png", [region(*x) for x in own]) for s, own in BOXES.items()]
    return put("data/x.json", tasks)


def studio_rows(address):
    pictures("data/my pictures")
    return [
        {
            "image": address.format(stem),
            "annotator": 1,
            "annotation_id": 1,
            "label": [region(*x) for x in own],
        }
        for stem, own in BOXES.items()
    ]


def studio_min():
    return put("data/x.json", studio_rows("/data/local-files/?d=C%3A%5Cme%5Cmy%20pictures%5C{}.png"))


def studio_csv():
    rows = studio_rows("https://bucket.example/{}.png?signature=1")
    with Path("data/x.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": json.dumps(row["label"]) if row["label"] else ""} for row in rows)
    return Path("data/x.csv")


def jsonl():
    pictures("data")
    rows = [
        {"file_name": f"{s}.png", "objects": {"bbox": [x[1:] for x in own], "category": [x[0] for x in own]}}
        for s, own in BOXES.items()
    ]
    return put("data/metadata.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))


def parquet_file(path, rows, features):
    import pyarrow
    import pyarrow.parquet

    pictures("loose")
    for row, stem in zip(rows, BOXES, strict=False):
        row["image"] = {"bytes": Path(f"loose/{stem}.png").read_bytes(), "path": "https://host.example/x"}
    metadata = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}, **features}}})}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, metadata=metadata), path)
    return Path(path)


def parquet():
    rows = [
        {"objects": {"bbox": [x[1:] for x in own], "category": [NAMES.index(x[0]) for x in own]}}
        for own in BOXES.values()
    ]
    category = {"_type": "ClassLabel", "names": NAMES}
    return parquet_file(
        "data/x.parquet", rows, {"objects": {"_type": "Sequence", "feature": {"category": category}}}
    )


FORMATS = {
    coco: "coco",
    createml: "createml",
    voc: "voc",
    yolo: "yolo",
    cvat: "cvat",
    studio: "label_studio",
    studio_min: "label_studio",
    studio_csv: "label_studio",
    jsonl: "huggingface",
    parquet: "huggingface",
}


def windows(dataset):
    """Each crop's class and box, once it is known to show its class's colour and nothing else."""
    for sample in dataset.samples:
        assert (np.asarray(Image.open(sample.source)) == COLOURS[sample.label]).all(), sample.id
    return [(s.label, *map(int, s.id.partition("#xywh=")[2].split(","))) for s in dataset.samples]


def names(dataset):
    return {Path(sample.id).stem: sample.names for sample in dataset.samples}


@pytest.mark.parametrize("write", FORMATS, ids=lambda write: write.__name__)
def test_each_format_gives_crops_tags_and_counts_as_a_folder_a_file_or_a_zip(write):
    file = write()
    for data in ("data", file, shutil.make_archive("download", "zip", "data")):
        crops = read_dataset(data, task="classification")
        assert crops.reader["name"] == FORMATS[write]
        assert windows(crops) == [*BOXES["a"], *BOXES["b"]]
        assert crops.train[0].group == crops.train[1].group != crops.train[2].group
        assert windows(read_dataset(data, Choice(**crops.reader))) == windows(crops)
        tags = read_dataset(data, task="multilabel")
        assert [sample.names for sample in tags.train] == [{"red", "blue"}, {"blue"}, set()]
    counts = read_dataset("data", task="regression")
    assert [(s.targets["red"], s.targets["blue"]) for s in counts.train] == [(1, 1), (0, 1), (0, 0)]
    with pytest.raises(
        zoo.UsageError, match=r"3 boxes of blue, red.*--task classification.*--task multilabel"
    ):
        read_dataset("data")


@pytest.mark.parametrize(
    ("write", "name", "old", "new", "message"),
    [
        (
            coco,
            None,
            '"category_id": 8',
            '"category_id": 1',
            r"COCO.*all.json, annotations\[1\]: no category",
        ),
        (
            coco,
            None,
            '"image_id": "b"',
            '"image_id": "z"',
            r"COCO.*annotations\[2\]: no image has the id 'z'",
        ),
        (coco, None, "[8, 5, 24, 10]", "[8, NaN, 24, 10]", r"COCO.*annotations\[0\]: nan is not a number"),
        (coco, None, "15]}]}", "1", r"COCO.*all.json, line 1, column \d+: the JSON is broken or cut short"),
        (createml, None, '"x": 16.0', '"z": 16.0', r"Create ML.*x.json, image 2: it has no 'x'"),
        (voc, "Annotations/a.xml", "<xmin>40", "<xmin>4o", r"Pascal VOC.*a.xml, object 2: not a number"),
        (voc, "Annotations/b.xml", "<annotation>", "", r"Pascal VOC.*b.xml, line 2: the XML is broken"),
        (yolo, "labels/a.txt", "\n1 ", "\n5 ", r"YOLO.*a.txt, line 2: 5 is not the number of a class in"),
        (yolo, "labels/b.txt", "0.4 ", "", r"YOLO.*b.txt, line 1: it has 4 numbers"),
        (yolo, "labels/b.txt", "0.4 ", "32 ", r"YOLO.*b.txt, line 1: its numbers are not shares"),
        (yolo, None, "0: red", "0: [red", r"YOLO.*data.yaml, line \d: the YAML is broken"),
        (cvat, None, 'xtl="0"', "", r"CVAT.*annotations.xml, image b, <box>: it has no 'xtl'"),
        (
            studio,
            None,
            '"x": 0.0',
            '"x": null',
            r"Label Studio.*x.json, item 2: a value is of the wrong kind",
        ),
        (studio_csv, None, "c.png?signature=1,1,1,", "c.p", r"Label Studio.*x.csv, line 4: it has 1 cell"),
        (jsonl, None, '["blue"]}}', '["bl', r"Hugging Face.*metadata.jsonl, line 2: the JSON is broken"),
        (
            jsonl,
            None,
            '["blue"]',
            "[]",
            r"Hugging Face.*line 2: each box needs four numbers and one category",
        ),
    ],
)
def test_damage_is_named_by_format_and_place(write, name, old, new, message):
    file = write()
    file = Path("data", name) if name else file
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(zoo.UsageError, match=message):
        read_dataset("data", task="classification")


@pytest.mark.parametrize("write", [write for write in FORMATS if write is not voc], ids=lambda w: w.__name__)
def test_a_file_that_is_cut_anywhere_is_read_or_refused_but_never_crashes(write):
    content, refusals = (file := write()).read_bytes(), 0
    for length in range(0, len(content), len(content) // 12):
        file.write_bytes(content[:length])
        try:
            read_dataset("data", task="multilabel")
        except zoo.UsageError:
            refusals += 1
    assert refusals >= 2


@pytest.mark.parametrize("write", [coco, createml, cvat, studio_min, studio_csv, jsonl, yolo])
def test_a_file_that_windows_saved_again_reads_alike(write):
    file = write()
    file.write_bytes(b"\xef\xbb\xbf" + file.read_text().replace("\n", "\r\n").encode())
    assert windows(read_dataset("data", task="classification")) == [*BOXES["a"], *BOXES["b"]]


def stored_turned(path, orientation):
    """Rewrite a picture so that it is upright only once its EXIF orientation is applied."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    undo = TO_UPRIGHT[{6: 8, 8: 6}.get(orientation, orientation)]
    (stored := Image.open(path).transpose(undo)).save(path, exif=exif)
    return stored


@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_are_found_whether_or_not_the_tool_applied_exif_orientation(orientation):
    file = coco()
    stored = {
        "a": stored_turned("data/images/a.png", orientation),
        "b": stored_turned("data/images/b.png", 6),
    }
    assert windows(read_dataset("data", task="classification")) == [*BOXES["a"], *BOXES["b"]]

    def as_stored(stem, name):
        rows, columns = np.nonzero((np.asarray(stored[stem]) == COLOURS[name]).all(2))
        return name, *map(int, (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1))

    content = coco_content({stem: [as_stored(stem, box[0]) for box in BOXES[stem]] for stem in stored})
    for image in content["images"]:
        image["width"], image["height"] = stored[image["id"]].size
    put(file, content)
    assert windows(read_dataset("data", task="classification")) == [*BOXES["a"], *BOXES["b"]]


def test_label_studios_coco_states_stored_sizes_for_upright_boxes():
    file = coco()
    stored_turned("data/images/a.png", 6)
    put(file, coco_content({"a": BOXES["a"]}, (HEIGHT, WIDTH)) | {"info": {"contributor": "Label Studio"}})
    assert windows(read_dataset("data", task="classification")) == BOXES["a"]


def test_boxes_follow_a_picture_that_was_scaled_but_not_one_of_another_shape():
    coco()
    Image.open("data/images/a.png").resize((160, 100), Image.Resampling.NEAREST).save("data/images/a.png")
    Image.open("data/images/b.png").resize((50, 50)).save("data/images/b.png")
    dataset = read_dataset("data", task="classification")
    assert windows(dataset) == [("red", 16, 10, 48, 20), ("blue", 80, 50, 32, 40)]
    assert "50 × 50 pixels, but 80 × 50 at data/annotations/all.json, images[1]" in dataset.skipped[0].reason


@pytest.mark.parametrize("shape", [(HEIGHT, WIDTH), (HEIGHT, WIDTH, 3), (HEIGHT, WIDTH, 5)])
def test_a_deep_pictures_crop_keeps_its_values_and_bands(shape):
    coco()
    values = np.random.default_rng(0).integers(0, 4000, shape, np.uint16)
    tifffile.imwrite(
        "data/images/a.png", values, photometric="minisblack", planarconfig="contig" if shape[2:] else None
    )
    crop = read_dataset("data", task="classification").train[0]
    assert (tifffile.imread(crop.source) == values[5:15, 8:32]).all()


def test_boxes_that_give_no_crop_are_named_and_the_others_are_clipped():
    put(coco(), coco_content({"b": [("blue", -5, -5, 37, 20), ("blue", 0, 0, 32, 15), ("red", 90, 5, 9, 9)]}))
    dataset = read_dataset("data", task="classification")
    assert windows(dataset) == BOXES["b"]
    assert [item.reason.split(" of ")[0] for item in dataset.skipped] == ["listed again as box 2", "box 3"]


def test_outlines_and_turned_boxes_give_the_box_around_them():
    pictures("data/images")
    shapes = '<polygon label="red" points="8,5;32,9;20,15"/><points label="blue" points="1,2"/>'
    cvat_file(a=shapes + '<box label="blue" xtl="38" ytl="27" xbr="58" ybr="43" rotation="90"/>')
    assert windows(read_dataset("data", task="classification")) == BOXES["a"]

    turned = region("blue", 56, 25, 20, 16) | {"rotation": 90, "original_width": 80, "original_height": 50}
    outline = {"points": [[10, 10], [40, 30]], "polygonlabels": ["red"]}
    file = put("data/x.json", [task("a.png", [outline, turned])])
    assert windows(read_dataset(file, task="classification")) == BOXES["a"]

    put("data/labels/a.txt", "0 0.1 0.1 0.4 0.2 0.3 0.3\n1 0.6 0.7 0.2 0.4 0.97")
    put("data/classes.txt", "red\nblue\n")
    assert windows(read_dataset("data", Choice(name="yolo"), task="classification")) == BOXES["a"]


def test_splits_come_from_folders_file_names_and_lists():
    def sizes(data):
        return [len(split) for split in read_dataset(data, task="multilabel").splits.values()]

    for split, boxes in (("train", BOXES), ("valid", {"a": BOXES["b"]})):
        pictures(f"roboflow/{split}", boxes)
        put(f"roboflow/{split}/_annotations.coco.json", coco_content(boxes))
        pictures(f"coco/{split}2017", boxes)
        put(f"coco/annotations/instances_{split}2017.json", coco_content(boxes))
    assert sizes("roboflow") == sizes("coco") == [3, 1, 0]
    assert windows(read_dataset("coco", task="classification"))[-1] == BOXES["b"][0]
    assert sizes("coco/annotations/instances_valid2017.json") == [1, 0, 0]
    Path("coco/train2017/a.png").unlink()  # The other split's picture of that name must not stand in.
    assert sizes("coco") == [2, 1, 0]

    voc()
    for name, stems in {"train": "c\na", "trainval": "a\nb\nc", "test": "b"}.items():
        put(f"data/ImageSets/Main/{name}.txt", stems)
    assert sizes("data") == sizes("data/Annotations") == [2, 0, 1]


def test_roboflows_versions_of_a_picture_stay_together_whatever_their_boxes():
    boxes = {"x_jpg.rf.1": BOXES["a"], "x_jpg.rf.2": BOXES["b"], "y_jpg.rf.3": [("red", 1, 1, 9, 30)]}
    pictures("data", boxes)
    put("data/_annotations.coco.json", coco_content(boxes))
    for asked, sizes in (("classification", [3, 1]), ("multilabel", [2, 1])):
        survey = survey_pictures(read_dataset("data", task=asked))
        assert list(Counter(sample.group for sample in survey.dataset.train).values()) == sizes


def test_look_alike_things_do_not_join_all_pictures_but_a_few_related_crops_do_join_theirs():
    crops = [zoo.Sample(str(n), Path(str(n)), "pawn", cut_from=bytes([n // 2 + 1])) for n in range(12)]
    by_picture = of_one_picture(crops, [b""] * 12)
    assert without_recurring([[0, 2]], by_picture, crops) == [[0, 2]]
    assert without_recurring([[0, 2], [3, 4], [5, 6]], by_picture, crops) == []


def test_boxes_of_one_class_are_offered_only_the_tasks_that_they_can_serve():
    put(file := coco(), coco_content({"b": BOXES["b"], "c": []}))
    assert names(read_dataset("data")) == {"b": {"blue"}, "c": set()}
    put(file, coco_content({"b": BOXES["b"]}))
    with pytest.raises(zoo.UsageError, match=r"1 box of blue. To count the boxes, give `--task regression`"):
        read_dataset("data")


def test_roboflows_classes_may_have_any_name_and_a_cut_file_is_refused():
    pictures("data/train")
    file = put("data/train/_classes.csv", "filename, camera, target\na.png, 1, 0\nb.png, 0, 1\nc.png, 1, 0\n")
    for data in ("data", file):
        assert [sample.label for sample in read_dataset(data).train] == ["camera", "target", "camera"]
    put(file, file.read_text()[:-4])
    with pytest.raises(zoo.UsageError, match=r"Roboflow export is damaged at .*_classes.csv, line 4"):
        read_dataset("data")


def test_cvat_tags_are_classes_or_tags_and_doubt_is_asked_about():
    pictures("data/images")
    cat, dog = '<tag label="cat"/>', '<tag label="dog"/>'
    cvat_file(a=cat, b=dog)
    dataset = read_dataset("data")
    assert [(s.label, s.targets) for s in dataset.train] == [("cat", None), ("dog", None)]
    assert [Path(sample.id).name for sample in dataset.unlabelled] == ["c.png"]
    cvat_file(a=cat + dog, b=dog, c="")
    assert names(read_dataset("data")) == {"a": {"cat", "dog"}, "b": {"dog"}, "c": set()}
    cvat_file(a=cat, b=dog, c="")
    with pytest.raises(zoo.UsageError, match=r"none for 1 .*--task multilabel.*--task classification"):
        read_dataset("data")
    assert names(read_dataset("data", task="classification")) == {"a": {"cat"}, "b": {"dog"}}


def test_cvat_with_both_tags_and_boxes_says_which_it_used(notices):
    cvat('<tag label="day"/>')
    assert read_dataset("data", task="classification").classes == ["day"]
    assert "--dataset cvat:crops=true" in notices[0]
    assert read_dataset("data", Choice(name="cvat", crops=True)).classes == ["blue", "red"]
    assert read_dataset("data", task="multilabel").classes == ["blue", "day", "red"]


def test_cvat_tracks_are_refused_with_the_way_out():
    put("data/annotations.xml", '<annotations><version>1.1</version><track label="a"/></annotations>')
    with pytest.raises(zoo.UsageError, match=r"video tracks.*CVAT for images"):
        read_dataset("data")


def test_boxes_mark_the_defective_pictures_for_anomaly_detection():
    yolo().unlink()
    assert [s.label for s in read_dataset("data", task="anomaly").train] == ["defective", "defective", "good"]


def test_a_yolo_picture_with_no_text_file_is_background_only_beside_a_data_yaml():
    settings = yolo()
    Path("data/labels/c.txt").unlink()
    put(settings, "names: [no, 1]")
    assert names(read_dataset("data", task="multilabel")) == {"a": {"no", "1"}, "b": {"1"}, "c": set()}
    settings.unlink()
    dataset = read_dataset("data", task="multilabel")
    assert (names(dataset), len(dataset.unlabelled)) == ({"a": {"0", "1"}, "b": {"1"}}, 1)


def test_label_studio_takes_peoples_choices_and_not_a_models(notices):
    pictures("data", {"a": [], "b": [], "c": [], "d": [], "my cat (1)": []})
    cat, dog = [{"choices": ["cat"]}], [{"choices": ["dog"]}]
    tasks = [
        task(f"{stem}.png", *own)
        for stem, own in {"a": [cat, cat, dog], "b": [dog, cat], "c": [], "d": [dog]}.items()
    ]
    tasks[1]["annotations"][0]["ground_truth"] = True
    tasks[2]["predictions"] = tasks[0]["annotations"]
    tasks[3]["annotations"][0]["was_cancelled"] = True
    dataset = read_dataset(put("data/x.json", [*tasks, task("/data/upload/1/00ff00ff-my_cat_1.png", cat)]))
    assert names(dataset) == {"a": {"cat"}, "b": {"dog"}, "my cat (1)": {"cat"}}
    assert len(dataset.unlabelled) == 2
    assert "differ for 2 pictures" in notices[0]


def test_label_studio_asks_which_of_several_controls_is_meant():
    pictures("data")
    rows = [
        {"image": f"{stem}.png", "annotator": 1, "annotation_id": 1, "animal": animal, "weather": weather}
        for stem, animal, weather in [
            ("a", "cat", {"choices": ["sun", "wind"]}),
            ("b", "dog", {"choices": ["sun"]}),
        ]
    ]
    put("data/x.json", rows)
    with pytest.raises(zoo.UsageError, match="`--label animal` or `--label weather`"):
        read_dataset("data")
    assert names(read_dataset("data", label="weather")) == {"a": {"sun", "wind"}, "b": {"sun"}}
    both = read_dataset("data", label=["animal", "weather"])
    assert both.train[0].targets == {"animal": "cat", "weather": {"sun", "wind"}}


def test_label_studios_own_uploads_are_found_and_nothing_else_outside_the_export():
    pictures("studio/media/upload/3", {"0a1b2c3d-a": []})
    pictures("private")
    addresses = ["/data/upload/3/0a1b2c3d-a.png", "/data/upload/../../../private/b.png", "../private/c.png"]
    addresses += [str(Path("private/a.png").absolute()), "https://host.example/d.png"]
    file = put("data/x.json", [task(address, [{"choices": ["cat"]}]) for address in addresses])
    dataset = read_dataset(file)
    assert (list(names(dataset)), len(dataset.skipped)) == (["0a1b2c3d-a"], 4)
    shutil.rmtree("studio")
    with pytest.raises(
        zoo.UsageError, match=r"None of the pictures of the Label Studio export .* never downloaded"
    ):
        read_dataset(file)


def test_a_name_that_fits_two_pictures_labels_neither():
    for folder in ("data/x", "data/y"):
        pictures(folder, {"a": []})
    pictures("data/x", {"b": []})
    dataset = read_dataset(put("data/x.json", [task(f"{s}.png", [{"choices": [s]}]) for s in "ab"]))
    assert list(names(dataset)) == ["b"]
    assert "could be data/x/a.png, data/y/a.png" in dataset.skipped[0].reason


def test_two_exports_of_one_project_must_agree():
    shutil.copy(studio(), "data/y.json")
    assert len(read_dataset("data", task="classification").train) == 3
    put("data/y.json", [task("b.png", [region("red", 1, 1, 9, 9)])])
    with pytest.raises(zoo.UsageError, match=r"Two Label Studio files label .*b.png differently"):
        read_dataset("data", task="classification")


def test_parquet_gives_class_names_splits_and_fields():
    features = {"label": {"_type": "ClassLabel", "names": ["cat", "dog"]}}
    for split, codes in {"train": [1, 0], "validation": [1], "test": [-1, -1, -1]}.items():
        rows = [{"label": code, "farm": "north"} for code in codes]
        file = parquet_file(f"data/data/{split}-00000-of-00001.parquet", rows, features)
    dataset = read_dataset("data")
    assert [[s.label for s in split] for split in dataset.splits.values()] == [["dog", "cat"], ["dog"], []]
    assert (dataset.train[1].id, dataset.train[1].fields) == (
        "data/data/train-00000-of-00001.parquet#row=1",
        {"farm": "north"},
    )
    assert len(dataset.unlabelled) == 3
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(
        zoo.UsageError, match=r"Hugging Face export is damaged at data/data/test-0.*cut short"
    ):
        read_dataset("data")


def test_parquet_without_pyarrow_names_the_extra(monkeypatch):
    parquet()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(zoo.UsageError, match=r"zoograft\[parquet\]"):
        read_dataset("data")


def test_hugging_faces_columns_are_read_as_a_lists_are():
    pictures("data/train")
    rows = [
        {"file_name": f"{s}.png", "label": s, "age": 1.5 * n, "seen": [s, "x"]} for n, s in enumerate("abc")
    ]
    put("data/train/metadata.jsonl", "\n".join(map(json.dumps, rows)))
    assert read_dataset("data").classes == ["a", "b", "c"]
    assert read_dataset("data", label="seen").train[0].names == {"a", "x"}
    assert read_dataset("data", label="age", task="regression").train[1].targets == {"age": 1.5}
    Path("data/train/metadata.jsonl").unlink()
    put("data/train/metadata.csv", "file_name,label\na.png,cat\nb.png,dog\n")
    assert read_dataset("data").classes == ["cat", "dog"]


def test_hugging_face_boxes_that_fit_only_as_corners_are_read_so():
    file = jsonl()
    corners = [[x, y, x + w, y + h] for _, x, y, w, h in BOXES["a"]]
    put(file, json.dumps({"file_name": "a.png", "objects": {"bbox": corners, "category": NAMES}}))
    assert windows(read_dataset("data", task="classification")) == BOXES["a"]


def test_class_folders_and_lists_keep_their_say_beside_annotations(notices):
    for name, stem in (("red", "a"), ("blue", "b")):
        voc(f"data/{name}", f"data/{name}", {stem: BOXES[stem]})
    dataset = read_dataset("data")
    assert (dataset.reader["name"], names(dataset)) == ("folder", {"a": {"red"}, "b": {"blue"}})
    assert "--dataset voc" in notices[0]
    Path("data/red").rename("data/monday")
    with pytest.raises(zoo.UsageError, match=r"may be classes .*`--dataset voc`.*`--dataset folder`"):
        read_dataset("data", task="classification")
    assert read_dataset("data", like=dataset.reader).classes == ["blue", "monday"]
    crops = read_dataset("data", Choice(name="voc"), task="classification")
    assert len(read_dataset("data", like=crops.reader, task="classification").train) == 3

    voc("flat", "flat")
    put("flat/labels.csv", "path,label\na.png,x\nb.png,y\n")
    assert read_dataset("flat").classes == ["x", "y"]


def test_files_that_only_look_like_an_export_do_not_stop_other_data():
    for name in NAMES:
        pictures(f"data/{name}", {name: []})
    put("data/other.json", coco_content())
    assert read_dataset("data").classes == ["blue", "red"]
    table = put("table/train.txt", "".join(f"{n % 2} 0.{n}1 0.2{n} 0.3{n} 0.{n}4\n" for n in range(9)))
    assert len(read_dataset(table, label="column 1").columns) == 4


def test_a_model_of_class_folders_reads_an_export_as_an_export():
    yolo()
    assert len(windows(read_dataset("data", like={"name": "folder"}, task="classification"))) == 3


def test_crops_train_and_serve_every_command_without_a_leak(tiny):
    random = np.random.default_rng(0)
    boxes = {
        f"p{n}": [
            (name, 40 * side + n, n, *random.integers(12, 25, 2).tolist()) for side, name in enumerate(NAMES)
        ]
        for n in range(12)
    }
    Path("data").mkdir()
    for seed, (stem, own) in enumerate(boxes.items()):
        noise = random.integers(0, 35, (HEIGHT, WIDTH, 3), np.uint8)
        Image.fromarray(np.asarray(drawn(own, seed)) + noise).save(f"data/{stem}.png")
    put("data/x.json", coco_content(boxes))
    model = zoo.train("data", "model", task="classification", backbone=tiny)
    assert model.metrics["score"]["value"] == 1

    # Other boxes of the pictures that it learnt from are no new test.
    shutil.move("data", "again")
    put(
        "again/x.json", coco_content({stem: [("red", 0, 42, 8, 8), ("blue", 70, 42, 8, 8)] for stem in boxes})
    )
    assert zoo.evaluate("model", "again").seen
    crop = "again/p0.png#xywh=40,0,12,12"
    assert [each.label for each in zoo.explain("model", [crop, Path(crop.replace("40", "0"))], "maps")] == [
        "blue",
        "red",
    ]
    assert len(list(Path("maps").iterdir())) == 2
    with pytest.raises(zoo.UsageError, match="can't hold 2 heat maps"):
        zoo.explain("model", [crop, crop], "one.png")
    with pytest.raises(zoo.UsageError, match="no box within"):
        zoo.explain("model", "again/p0.png#xywh=70,0,12,12")


@pytest.mark.parametrize("name", ["roboflow_coco", "roboflow_createml"])
def test_roboflows_own_boxes_are_all_there(real_data, name):
    dataset = read_dataset(real_data / "exports" / name, task="classification")
    for split, samples in dataset.splits.items():
        content = json.loads(next((real_data / "exports" / name / split).glob("*.json")).read_text())
        if name == "roboflow_coco":
            labels = [content["categories"][box["category_id"]]["name"] for box in content["annotations"]]
        else:
            labels = [box["label"] for image in content for box in image["annotations"]]
        assert Counter(sample.label for sample in samples) == Counter(labels)


def test_a_crops_correction_follows_its_box_and_goes_with_it():
    from zoo.preparation.prepare import prepare
    from zoo.recipe.files import resolve_recipe

    def labels(**settings):
        recipe = resolve_recipe(None, {"data": "data", "task": "classification", **settings})
        return {sample.id.partition("images")[2][1:]: sample for sample in prepare(recipe).dataset.train}

    annotations, name = coco(), "a.png#xywh=8,5,24,10"
    crop = labels()[name].source
    entry = {"path": str(crop), "sha256": sha256_of(crop), "bytes": crop.stat().st_size}
    entry |= {"label": "blue", "was": ["red"], "relabels": True}
    elsewhere = entry | {"path": f"D:/cache/{'/'.join(crop.parts[-3:])}", "sha256": "0" * 64, "bytes": 1}
    for own in (elsewhere, entry):
        put("c.json", {"zoo_corrections": 1, "corrections": [own]})
        assert [each.label for each in labels(corrections="c.json").values()] == ["blue"] * 3
    put(annotations, coco_content(BOXES | {"a": [("red", 9, 5, 24, 10)]}))
    assert list(labels(corrections="c.json")) == ["a.png#xywh=9,5,24,10", "b.png#xywh=0,0,32,15"]
