import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from zoo.data.tables import read_rows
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
    assert dataset.train[0].source.dtype == np.float32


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
        ("x,target\n" + "".join(f"1,{i / 7}\n" for i in range(30)), "measurements, not classes"),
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
    assert labels(load(path)) == {"train": [None, "0", "1"], "unlabelled": [None]}
    assert load(path, "table", strays=False).classes == ["-1", "0", "1"]


def test_rows_for_prediction_are_matched_by_name(table):
    assert values(read_rows(table("Size,other,AGE\n2,x,1\n"), ["age", "size"])) == [[1, 2]]
    assert values(read_rows(table("1,2\n"), ["age", "size"])) == [[1, 2]]
    assert values(read_rows(table("age\n1.5\n2\n"), ["age"])) == [[1.5], [2]]
    with pytest.raises(UsageError, match="no column called 'size'"):
        read_rows(table("age,mass\n1,2\n"), ["age", "size"])
