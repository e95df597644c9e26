import re
import shutil
import unicodedata
from pathlib import Path

import pytest

from zoo.errors import UsageError

FILES = ["pics/1.jpg", "pics/été (2), b.jpg", "pics/3.jpg"]
CLEAN = "pics/1.jpg\tcafé\npics/été (2), b.jpg\t猫 狗\npics/3.jpg\tcafé\n"
HEADED = "path\tlabel\n" + CLEAN
FORMS = {
    "clean": CLEAN,
    "header": HEADED,
    "other header": "File name\tAnimal\n" + CLEAN,
    "mark": HEADED.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": HEADED.replace("\n", "\r\n"),
    "cr": HEADED.replace("\n", "\r"),
    "semicolons": "sep=;\n" + HEADED.replace("\t", ";"),
    "commas": HEADED.replace("\t", ",").replace(FILES[1], f'"{FILES[1]}"'),
    "blank rows": HEADED.replace("\n", "\n\t\n\n"),
    "title": "My pictures\t\nExported\t2024\n\n" + HEADED,
    "title alone": "My pictures\n" + CLEAN,
    "padding": HEADED.replace("\t", " \t ").replace("\n", "\t\t\n"),
    "windows": CLEAN.replace("pics/", ".\\PICS\\"),
    "macos": unicodedata.normalize("NFD", CLEAN),
    "bare names": HEADED.replace("pics/", ""),
    "no extensions": HEADED.replace("pics/", "").replace(".jpg", ""),
    "label first": "".join("\t".join(line.split("\t")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "numbered": "".join(f"{number}\t{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    "joined": HEADED.replace("pics/3", "path\tlabel\npics/3"),
}


@pytest.fixture
def listing(tree):
    def write(text, name="list.csv"):
        path = tree(*FILES) / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_clean_result(listing, load, text):
    dataset = load(listing(text))
    assert [s.label for s in dataset.train] == ["café", "猫 狗", "café"]
    assert all(s.source.samefile(Path("data", name)) for s, name in zip(dataset.train, FILES, strict=True))
    assert not dataset.skipped


def test_legacy_encodings(listing, load, notices):
    assert load(listing("pics/1.jpg,café".encode("cp1252"))).classes == ["café"]
    assert "not UTF-8" in notices[0]
    assert load(listing("pics/1.jpg,고양이".encode("cp949")), "list", encoding="cp949").classes == ["고양이"]


def test_spaces_numbers_and_strays(listing, load, labels):
    assert labels(load(listing("pics/1.jpg 1.0\npics/3.jpg  -1\n"))) == {"train": ["1", None]}


def test_splits_and_fields(listing, load, labels):
    dataset = load(listing("image,class,set,patient\npics/1.jpg,a,Train,p1\npics/3.jpg,b,val,p2\n"))
    assert labels(dataset) == {"train": ["a"], "valid": ["b"]}
    assert dataset.valid[0].fields == {"patient": "p2"}


def test_no_row_is_dropped_in_silence(listing, load, labels):
    dataset = load(listing("path,label\npics/gone.jpg,a\npics/1.jpg,a\npics/1.jpg,a\npics/3.jpg,\n"))
    assert labels(dataset) == {"train": ["a"], "unlabelled": [None]}
    assert [s.reason.split()[0] + s.reason[-2:] for s in dataset.skipped] == ["no:2", "listed:4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "no rows of data"),
        ("pics/1.jpg\npics/3.jpg\n", "no column of labels"),
        ("path,label\npics/1.jpg,\n", "No row has a label"),
        ("x/7.jpg,a\n", "No picture in .* exists"),
        ("path,size,colour\npics/1.jpg,big,red\n", "Which column .* 'size', 'colour'"),
        ("path,label\npics/1.jpg,a\npics/été (2), b.jpg,a\n", "line 3: 3 cells, where 2"),
        ('path,label\npics/1.jpg,"a\npics/3.jpg,b\n', "line 2: a quotation mark"),
        ("path,label,split\npics/1.jpg,a,trian\n", "line 2, column 'split': 'trian'"),
    ],
)
def test_unclear_lists_name_the_cause(listing, load, text, message):
    with pytest.raises(UsageError, match=message):
        load(listing(text))


def test_the_label_option(listing, load):
    assert load(listing("path,size,colour\npics/1.jpg,big,red\n"), "list", label="colour").classes == ["red"]


@pytest.mark.parametrize(
    ("header", "rows", "flags"),
    [
        ("category,diagnosis", ["x,a", "y,b"], ["category", "diagnosis"]),
        ("label,Class", ["x,a", "y,b"], ["label", "Class"]),
        ("species,leaf disease", ["x,a", "y,b"], ["species", "'leaf disease'"]),
        ("patient", ["a", "b"], ["patient"]),
        ("CameraID", ["1", "2"], ["CameraID"]),
        ("id,site", ["1,a", "2,b"], ["site"]),
        ("mouse", ["m1", "m2", "m3"], ["mouse"]),
    ],
)
def test_a_doubtful_label_column_is_asked_for(listing, load, header, rows, flags):
    path = listing(
        f"path,{header}\n" + "".join(f'"{file}",{row}\n' for file, row in zip(FILES, rows, strict=False))
    )
    with pytest.raises(UsageError) as error:
        load(path)
    assert re.findall("`--label (.+?)`", str(error.value)) == flags
    name = flags[-1].strip("'")
    assert load(path, label=name).labelled_by == f"the column {name!r}"


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("path,patient,diagnosis\npics/1.jpg,p,a\npics/3.jpg,q,b", "diagnosis"),
        ("path,class_id,class_name\npics/1.jpg,0,a\npics/3.jpg,1,b", "class_name"),
        ("path,label,quality\npics/1.jpg,a,low\npics/3.jpg,b,high", "label"),
        ("path,sample_type\npics/1.jpg,a\npics/3.jpg,b", "sample_type"),
        ("mask,image,animal\n1_m.png,pics/1.jpg,a\n3_m.png,pics/3.jpg,b", "animal"),
    ],
)
def test_a_clear_label_column_is_named(listing, load, text, column):
    dataset = load(listing(text))
    assert [(s.source.name, s.label) for s in dataset.train] == [("1.jpg", "a"), ("3.jpg", "b")]
    assert (dataset.labelled_by, dataset.reader["label"]) == (f"the column {column!r}", column)


def test_labels_that_are_also_pictures_names_stay_labels(tree, write, load):
    tree("1.jpg", "2.jpg", "3.jpg")
    dataset = load(write("list.csv", "label,path", "1,3.jpg", "1,2.jpg", "2,1.jpg"))
    assert [(s.source.name, s.label) for s in dataset.train] == [
        ("3.jpg", "1"),
        ("2.jpg", "1"),
        ("1.jpg", "2"),
    ]


def test_pictures_named_without_extensions_beside_many_numbers(tree, write, load):
    tree("images/Train_0.jpg", "images/Train_1.jpg")
    dataset = load(write("train.csv", "image_id,healthy,rust,scab", "Train_0,1,0,0", "Train_1,0,1,1"))
    assert [sample.label for sample in dataset.train] == ["healthy", "rust; scab"]


def test_the_label_option_needs_a_column(tree, listing, load):
    with pytest.raises(UsageError, match="holds its paths or splits"):
        load(listing(HEADED), label="path")
    with pytest.raises(UsageError, match="no column to name"):
        load(tree("x/a/1.jpg") / "x", label="kind")
    with pytest.raises(UsageError, match="'points' has none"):
        load("points", label="kind")


def test_a_workbook_is_refused_with_the_cure(listing, load):
    with pytest.raises(UsageError, match="Save its sheet as"):
        load(listing(b"PK", "list.xlsx"))


def test_a_folder_or_archive_without_classes_is_read_by_its_lists(tree, load, labels):
    data = tree("train/1.jpg", "train/2.jpg", "test/1.jpg")
    (data / "train.csv").write_text("id,breed\n1,a\n2,b\n")
    (data / "test.csv").write_text("id\n1\n")
    (data / "sample_submission.csv").write_text("id,breed\n1,a\n")
    assert labels(load(data)) == {"train": ["a", "b"], "unlabelled": [None]}
    shutil.make_archive("dogs", "zip", ".", "data")
    assert Path(load("dogs.zip").train[0].id) == Path("dogs.zip/data/train/1.jpg")
