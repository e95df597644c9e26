"""`hf:USER/NAME`, against a server on this machine that stands in for the Hub."""

import hashlib
import http.server
import shutil
import threading

import huggingface_hub.constants
import pytest
from click.testing import CliRunner

import zoo
from zoo.data.remote import models
from zoo_cli.main import zoo as command

FIRST, SECOND = "1" * 40, "2" * 40


@pytest.fixture
def hub(move_hub, tmp_path, trained):
    """Serves `me/colours`. Its `commits` are folders, and its `refs` name them."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            repository, _, rest = self.path[1:].partition("/resolve/")
            revision, _, name = rest.partition("/")
            commit = served.refs.get(revision, revision)
            if repository != "me/colours":
                error = "RepoNotFound"
            elif commit not in served.commits:
                error = "RevisionNotFound"
            else:
                error = "" if (served.commits[commit] / name).is_file() else "EntryNotFound"
            content = b"" if error else (served.commits[commit] / name).read_bytes()
            self.send_response(404 if error else 200)
            self.send_header("Content-Length", len(content))
            self.send_header("X-Repo-Commit", commit)
            self.send_header(
                *(("X-Error-Code", error) if error else ("ETag", hashlib.sha256(content).hexdigest()))
            )
            self.end_headers()
            return content

        def do_GET(self):
            served.sent += [self.path.rpartition("/")[2]] * ("/resolve/" in self.path)
            self.wfile.write(self.do_HEAD())

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.sent, served.refs = [], {"main": FIRST}
        served.commits = {FIRST: shutil.copytree(trained.folder, tmp_path / "served")}
        move_hub(f"http://127.0.0.1:{served.server_port}")
        models._whole_folder.cache_clear()
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


def labels(model, pictures):
    return [answer.label for answer in zoo.Predictor(model).predict(pictures)]


def test_running_a_model_fetches_no_torch_weights_and_then_works_offline(hub, trained, monkeypatch):
    pictures = trained.data / "valid"
    assert labels("hf:me/colours", pictures) == labels(trained, pictures)
    assert sorted(hub.sent) == ["metrics.json", "model.onnx", "recipe.toml", "samples.json", "zoo.json"]
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert zoo.evaluate("hf:me/colours", pictures).count == 18
    assert zoo.evaluate("hf:me/colours", trained.data / "train").seen
    assert len(hub.sent) == 5


@pytest.mark.parametrize(
    "words",
    [
        "predict {model} {data}/valid",
        "evaluate {model} {data}",
        "compare {model} {local} --data {data}",
        "explain {model} {data}/valid/red/1-0.png -o {out}",
        "export {model} --fixed-size -o {out}",
        "review {model} {data} -o {out}/review.html",
        "summary {model}",
        "recipe {model}",
        "train {data} --backbone {model} -o {out}/new",
        "train {data} --recipe {model} -o {out}/new",
        "train {data} --teacher {model} --backbone tiny --epochs 1 -o {out}/new",
    ],
)
def test_every_command_that_takes_a_model_takes_one_on_the_hub(hub, trained, tmp_path, words):
    names = {"model": "hf:me/colours", "local": trained.folder, "data": trained.data, "out": tmp_path}
    result = CliRunner().invoke(
        command, [word.format(**names) for word in words.split()], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    assert "model.onnx" in hub.sent


def test_python_loads_the_network_and_the_figures(hub, trained):
    assert zoo.Model("hf:me/colours").metrics == trained.metrics
    assert zoo.load("hf:me/colours").summary().as_dict() == zoo.load(trained).summary().as_dict()


def test_the_newest_commit_is_used_unless_one_is_named(hub, trained, tiny, paint, tmp_path):
    assert zoo.Predictor("hf:me/colours").labels == ("blue", "green", "red")
    data = paint(tmp_path / "greys", classes={"dark": (40, 40, 40), "light": (220, 220, 220)})
    hub.commits[SECOND] = zoo.train(data, tmp_path / "second", backbone=tiny).folder
    hub.refs = {"main": SECOND, "v1": FIRST}
    assert (
        zoo.Model("hf:me/colours").classes == list(zoo.Predictor("hf:me/colours").labels) == ["dark", "light"]
    )
    assert zoo.Predictor("hf:me/colours@v1").labels == ("blue", "green", "red")


def test_an_export_is_named_after_the_repository_and_never_written_in_the_cache(hub):
    zoo.export(hub.commits[FIRST], fixed_size=True)
    assert zoo.Predictor("hf:me/colours/model.fixed.onnx").fixed_size
    with pytest.raises(zoo.UsageError, match="Say where with -o"):
        zoo.export("hf:me/colours", fixed_size=True)


def test_a_lone_file_runs_but_does_not_teach(hub, trained, tmp_path):
    for file in hub.commits[FIRST].iterdir():
        if file.name != "model.onnx":
            file.unlink()
    assert labels("hf:me/colours", trained.data / "valid/red") == ["red"] * 6
    with pytest.raises(zoo.UsageError, match="only an ONNX file"):
        zoo.train(trained.data, tmp_path / "student", teacher="hf:me/colours")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf:colours", "Write it as hf:USER/NAME"),
        ("hf:me/colours/../../x.onnx", "Write it as hf:USER/NAME"),
        ("hf:me/other", "does not exist, or is private"),
        ("hf:me/colours@v9", "no such branch"),
        ("hf:me/colours/model.int8.onnx", "has no model.int8.onnx"),
    ],
)
def test_a_wrong_name_gets_its_cause(hub, name, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.Predictor(name)
