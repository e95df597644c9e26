import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from zoo.data.sources.tables import read_rows
from zoo.errors import UsageError

CLEAN = "age,size,label\n1.5,1200,a\n-2,0.25,b\n3,4,a\n"
VALUES = [[1.5, 1200], [-2, 0.25], [3, 4]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "european thousands": EUROPEAN.replace("1200", "1.200"),
    "spaced thousands": EUROPEAN.replace("1200", "1\u202f200"),
    "exponent and minus": CLEAN.replace("1200", "1.2E+03").replace("-", "\u2212"),
    "title": "\ufeffTumours, 2024;;\r\nYear;2024;\r\n;;\r\n" + EUROPEAN,
    "total": CLEAN + "Total,1204.25,\n",
    "saved index": ",age,size,label\n0,1.5,1200,a\n1,-2,0.25,b\n2,3,4,a\n",
    "id and text": "PatientId,age,size,note,label\n71,1.5,1200,x,a\n12,-2,0.25,y,b\n9,3,4,z,a\n",
    "label first": "Class,age,size\na,1.5,1200\nb,-2,0.25\na,3,4\n",
    "other label name": CLEAN.replace("label", "kind"),
    "numpy": "# " + CLEAN,
    "aligned": CLEAN.replace(",", "   "),
}


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return write


def values(samples):
    return [sample.source.tolist() for sample in samples]


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_clean_result(table, load, text):
    dataset = load(table(text))
    assert list(dataset.columns) == ["age", "size"]
    assert values(dataset.train) == VALUES == values(read_rows(table(text), dataset.columns))
    assert [sample.label for sample in dataset.train] == ["a", "b", "a"]
    assert dataset.train[0].source.dtype == np.float64


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(*[st.floats(-1e6, 1e6, width=32)] * 2), min_size=2, max_size=8),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,"]),
)
def test_numbers_survive(table, load, rows, marks):
    text = "".join(f"{x:.17e}|{y:.17e}|a\n" for x, y in rows).translate(str.maketrans("|.", marks))
    assert values(load(table(text)).train) == [list(row) for row in rows]


def test_features_named_by_numbers(table, load):
    dataset = load(table(CLEAN.replace("age,size", "400,410")))
    assert (list(dataset.columns), values(dataset.train)) == (["400", "410"], VALUES)


def test_ids_are_fields_and_not_features(table, load, notices):
    path = table("case,x,label\n" + "".join(f"{100 + i},{i / 7},{i % 2}\n" for i in range(30)))
    dataset = load(path)
    assert (list(dataset.columns), dataset.train[0].fields) == (["x"], {"case": "100"})
    assert "case (an id)" in notices[0]
    assert list(load(path, "table", features=["case", "x"]).columns) == ["case", "x"]


@pytest.mark.parametrize("gap", ["", "NA", "NaN", "?"])
def test_rows_with_gaps_are_skipped_by_line(table, load, gap):
    path = table(CLEAN.replace("1.5", gap))
    dataset = load(path)
    assert values(dataset.train) == VALUES[1:]
    assert [(s.path, s.reason) for s in dataset.skipped] == [(f"{path}:2", "no value for age")]
    assert [bool(np.isnan(row.source[0])) for row in read_rows(path, ["age"])][:2] == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((CLEAN.replace("1.5", slip), "line 2, column 'age'") for slip in ("inf", "#DIV/0!", "5%", "1e99")),
        ("x,label\nabout 5,a\n1,a\n2,b\n", "line 2, column 'x'"),
        ("oops,1,a\n1,2,a\n2,3,b\n", "line 1, column 'column 1'"),
        ("x;label\n1,234;a\n2,345;b\n", "could be 1.234 or 1234"),
        ("x;label\n1,5;a\n2.5;b\n", "line 3.*decimal mark"),
        ("x,sex,sick\n.1,m,0\n.2,f,1\n.3,m,1\n.4,f,0\n", "Which column .* 'sex', 'sick'"),
        ("x,x,label\n1,2,a\n", "2 columns called 'x'"),
        (
            "survived,pclass,age,class\n0,3,.5,Third\n1,1,.7,First\n1,3,.9,Third\n0,1,.2,First\n",
            "--label survived",
        ),
        ("bought,age,fare,category\n0,.1,.5,x\n1,.2,.7,y\n1,.3,.9,x\n0,.4,.2,y\n", "--label bought"),
        ("x,category,diagnosis\n.1,p,a\n.2,q,b\n", "`--label category` or `--label diagnosis`"),
        ("x,patient\n.1,a\n.2,b\n.3,a\n.4,b\n", "'patient' .* may not hold the labels"),
        ("x,sex,price\n.1,m,1.5\n.2,f,2.5\n.3,m,3.5\n.4,f,4.5\n", "'sex' .* may not hold the labels"),
    ],
)
def test_unclear_tables_name_the_cause(table, load, text, message):
    with pytest.raises(UsageError, match=message):
        load(table(text))


def test_options(table, load):
    path = table("x;kind\n1,234;a\n")
    assert values(load(path, "table", label="kind", decimal=".").train) == [[1234]]
    with pytest.raises(UsageError, match="Did you mean 'kind'"):
        load(path, "table", label="knid")


def test_minus_one_is_a_stray_unless_it_is_one_of_two_classes(table, load, labels):
    assert load(table("x,label\n.1,-1\n.2,+1\n")).classes == ["-1", "1"]
    path = table("x,label\n.1,-1\n.2,0\n.3,1.0\n.4,\n")
    with pytest.raises(UsageError, match=r"are -1, 0 and 1.*table:strays=false"):
        load(path)
    assert labels(load(path, "table", strays=True)) == {"train": [None, "0", "1"], "unlabelled": [None]}
    assert load(path, "table", strays=False).classes == ["-1", "0", "1"]
    assert labels(load(table("x,label\n.1,-1\n.2,a\n.3,b\n"))) == {"train": [None, "a", "b"]}
    assert load(table("x,label\n.1,-1\n.2,-2\n.3,0\n")).classes == ["-1", "-2", "0"]


def test_what_was_settled_is_recorded(table, load):
    dataset = load(
        table("x;y;set;kind\n1,5;1,200;train;a\n2;3;test;b\n3;4;train;a\n4;5;train;b\n"), label="Kind"
    )
    assert dataset.labelled_by == "the column 'kind'"
    assert dataset.reader == {
        "name": "table",
        "label": "kind",
        "split": "set",
        "features": ["x", "y"],
        "strays": True,
    }
    assert dataset.decimal_marks == {"x": ",", "y": ","}
    assert load(table("x,label\n1,a\n")).decimal_marks == {}


def test_the_labels_again_are_no_feature(table, load):
    dataset = load(table("x,target,label\n.1,0,a\n.2,1,b\n.3,0,a\n"))
    assert (dataset.classes, dataset.columns) == (["a", "b"], ["x"])


def test_yes_or_no_features_do_not_rival_the_class(table, load):
    assert load(table("a,b,c,class\nyes,no,no,p\nno,yes,no,q\nno,no,yes,p\n")).columns == ["a", "b", "c"]


def test_large_numbers_keep_their_digits(table, load):
    path = table("hertz,label\n2400000001,a\n2400000002,b\n")
    assert values(load(path).train) == values(read_rows(path, ["hertz"])) == [[2400000001], [2400000002]]


@pytest.mark.parametrize(
    ("text", "marks", "expected"),
    [
        ('x,y\n"1,200",3\n', ",,", [1.2, 3]),
        ('"1,200",3\n', ",,", [1.2, 3]),
        ("X;Y\n1,200;3\n", "..", [1200, 3]),
        ('x,y\n"1,200",0.5\n', ",,", [1200, 0.5]),
        ('x,y\n"1,200",0.5\n', ",.", [1.2, 0.5]),
        ("x,y\n1.25,3\n", ",,", [1.25, 3]),
    ],
)
def test_a_models_decimal_marks_hold_unless_the_file_proves_others(table, text, marks, expected):
    assert values(read_rows(table(text), ["x", "y"], dict(zip("xy", marks, strict=True)))) == [expected]


def test_a_folder_or_archive_of_tables(write, load, labels):
    write("train.csv", "x;kind", "1,5;a", "2;b")
    write("valid.csv", "kind,x", 'b,"1,200"')
    write("test.csv", "x", "3")
    for data in ("data", shutil.make_archive("tables", "zip", ".", "data")):
        dataset = load(data, label="kind")
        assert labels(dataset) == {"train": ["a", "b"], "valid": ["b"]}
        assert values(dataset.valid) == [[1.2]]


@pytest.mark.parametrize("form", ["pics/{}.jpg", "{}"])
def test_a_list_of_pictures_is_not_read_as_a_table_unasked(tree, write, load, form):
    tree("pics/11.jpg", "pics/12.jpg")
    path = write("list.csv", "id,a,b,c,kind", f"{form.format(11)},1,2,3,x", f"{form.format(12)},4,5,6,y")
    with pytest.raises(UsageError, match=r"lists pictures.*`--dataset list --label kind`"):
        load(path, "table", label="kind")
    assert [s.source.name for s in load(path, "list", label="kind").train] == ["11.jpg", "12.jpg"]
    assert values(load(path, "table", label="kind", features=["a"]).train) == [[1], [4]]


def test_a_table_beside_numbered_pictures_is_still_a_table(tree, write, load):
    tree("pics/0.jpg", "pics/1.jpg")
    assert load(write("t.csv", "on,x,label", *(f"{i % 2},.{i},a" for i in range(9)))).columns == ["on", "x"]


def test_rows_for_prediction_are_matched_by_name(table):
    assert values(read_rows(table("Size,other,AGE\n2,x,1\n"), ["age", "size"])) == [[1, 2]]
    assert values(read_rows(table("1,2\n"), ["age", "size"])) == [[1, 2]]
    assert values(read_rows(table("age\n1.5\n2\n"), ["age"])) == [[1.5], [2]]
    with pytest.raises(UsageError, match="no column called 'size'"):
        read_rows(table("age,mass\n1,2\n"), ["age", "size"])
