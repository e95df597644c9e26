"""Small ONNX models and runs, built without torch."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from zoo.api.predict import Predictor
from zoo.data.pictures.bands import Trait
from zoo.data.pictures.geometry import Geometry
from zoo.data.samples import Sample, Skipped
from zoo.inputs.pictures import Pictures
from zoo.inputs.resizing import FITTED, resizing_model
from zoo.inputs.rows import Rows
from zoo.report.page import run_page
from zoo.runtime.metadata import Metadata
from zoo.tasks.classification.metrics import ClassAnswer, ClassEpoch, ClassEvaluation
from zoo.tasks.evaluation import Suspect
from zoo.tasks.results import Audit, Results

VERTEX = {"name": "fc", "type": "Linear", "output": "[batch, 2]", "parameters": 6, "trainable_parameters": 6}
SUMMARY = {"vertices": [{**VERTEX, "new": True}], "total_parameters": 6, "notes": []}
DIAGRAM = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="30"><text y="20">fc</text></svg>'


class Maker:
    def __init__(self, folder):
        self.folder = folder
        self.random = np.random.default_rng(0)

    def model(self, metadata, weights=None, biases=None):
        """A linear model of a row, or of the pixels at the network's size."""
        geometry, classes = getattr(metadata.input, "geometry", None), len(metadata.labels)
        width = geometry.width * geometry.height * 3 if geometry else len(metadata.input.columns)
        constants = {
            "weights": np.zeros((width, classes)) if weights is None else weights,
            "biases": np.arange(classes) if biases is None else biases,
            "least": 0.6,
        }
        model = resizing_model(geometry or Geometry(1, 1))
        graph = model.graph
        if not geometry:
            del graph.node[:], graph.input[:]
            graph.input.append(helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", width]))
        graph.initializer.extend(numpy_helper.from_array(np.float32(v), k) for k, v in constants.items())
        graph.initializer.append(numpy_helper.from_array(np.array([1]), "axis"))
        graph.node.extend(
            [
                helper.make_node("Cast", [FITTED if geometry else "features"], ["x"], to=TensorProto.FLOAT),
                helper.make_node("Flatten", ["x"], ["embedding"]),
                helper.make_node("Gemm", ["embedding", "weights", "biases"], ["scores"]),
                helper.make_node("Softmax", ["scores"], ["probabilities"]),
                helper.make_node("ReduceMax", ["probabilities", "axis"], ["best"], keepdims=0),
                helper.make_node("Less", ["best", "least"], ["unknown"]),
            ]
        )
        del graph.output[:]
        graph.output.extend(
            map(helper.make_empty_tensor_value_info, ("probabilities", "unknown", "embedding"))
        )
        helper.set_model_props(model, metadata.as_properties())
        onnx.save(model, self.folder / "model.onnx")
        return Predictor(self.folder, "cpu")

    def samples(self, labels, count, side=80):
        """Pictures of noise, which compresses worst. All share one file, each under a name of its own."""
        file = self.folder / "noise.png"
        Image.fromarray(self.random.integers(0, 2, (side, side, 3), np.uint8) * 255).save(file)
        labelled = (labels[index % len(labels)] for index in range(count))
        return [Sample(f"/home/ada/photos/{label}/{n}.png", file, label) for n, label in enumerate(labelled)]

    def evaluation(self, labels, samples, wrong=0.2):
        index = {label: position for position, label in enumerate(labels)}
        answers = []
        for sample, (miss, other, sure) in zip(
            samples, self.random.random((len(samples), 3)).tolist(), strict=True
        ):
            target, confidence = index.get(sample.label, -1), 1 - sure**3 / 2
            predicted = (target + (miss < wrong) * (1 + int(other * (len(labels) - 1)))) % len(labels)
            own = confidence if predicted == target else 1 - confidence
            answers.append(
                ClassAnswer(sample, target, predicted, confidence, own, int(predicted != target), sure > 0.9)
            )
        return ClassEvaluation(labels, answers, split="valid")

    def epochs(self, count=5, steps=40):
        epochs = [ClassEpoch(0, loss=1.6, accuracy=0.2, precision=0.1, recall=0.2, f1=0.1)]
        for number in range(1, count + 1):
            trend = 1.5 * np.exp(-4 * np.linspace(number - 1, number, steps) / count) + 0.1
            losses = trend * self.random.lognormal(0, 0.25, steps)
            hits = self.random.binomial(32, np.exp(-trend)) / 32
            share = np.exp(-trend[-1] - 0.08)
            figures = {
                "loss": trend[-1] + 0.1,
                "accuracy": share,
                "precision": share,
                "recall": share + 0.02,
                "f1": share - 0.02,
            }
            by_step = {"step_losses": list(losses), "step_accuracies": list(hits)}
            epochs.append(
                ClassEpoch(
                    number, losses.mean(), train_accuracy=hits.mean(), **figures, seconds=1.5, **by_step
                )
            )
        return epochs

    def run(self, labels=("cat", "dog"), samples=None, columns=(), wrong=0.2, **changes):
        samples = samples or self.samples(labels, 20 * len(labels))
        model_input = Rows(columns) if columns else Pictures(Geometry(16, 16))
        run = Results(
            name="pets",
            metadata=Metadata("classification", tuple(labels), model_input, "tiny"),
            train=samples,
            evaluation=replace(self.evaluation(labels, samples, wrong), noun=model_input.noun),
            method="The head was solved.",
            audit=Audit(),
            notices=[],
            trainable_parameters=6,
            parity=1e-6,
            device="cpu",
        )
        return replace(run, **changes)

    def crowded(self, labels, samples=None, wrong=0.2, **changes):
        """A run that has something for every section."""
        run = self.run(labels, samples, wrong=wrong)
        strays = [replace(sample, label=None) for sample in run.train[:40]]
        sets = [run.train[start : start + 3] for start in range(0, 36, 3)]
        unreadable = [Skipped(f"{s.id}.bad", f"can't identify '{s.id}'") for s in run.train[:200]]
        figures = {name + end: 0.9 for name in ("recall", "precision", "accuracy") for end in ("", "_before")}
        suspects = [
            Suspect(each.sample, labels[each.predicted], each.confidence) for each in run.evaluation.mistakes
        ]
        everything = {
            "evaluation": self.evaluation(labels, [*run.train, *strays], wrong),
            "audit": Audit(unreadable, sets, sets[:7], sets[:7], suspects),
            "notices": [
                f"{run.train[0].id} is shrunk a great deal.",
                f"{labels[0]} has copies. report.html shows them.",
            ],
            "epochs": self.epochs(),
            "kept_epoch": 4,
            "extras": {
                "temperature": 0.7,
                "operating_point": [{"label": labels[0], "target": 0.99, "measured_recall": 0.8, **figures}],
            },
        }
        return replace(run, **(everything | changes))

    def table(self, labels=("no", "yes"), columns=("age", "dose")):
        """A run, and its model, which says the second class where 2 × age - dose - 1 > 0."""
        rows = self.random.normal(0, 2, (300, 2)).astype(np.float32)
        samples = [
            Sample(f"/home/ada/rows.csv:{number}", row, labels[int(2 * row[0] - row[1] > 1)])
            for number, row in enumerate(rows)
        ]
        weights = {
            labels[0]: dict.fromkeys(columns, 0.0),
            labels[1]: dict(zip(columns, (2, -1), strict=True)),
        }
        extras = {"weights": weights, "biases": {labels[0]: 0, labels[1]: -1}}
        run = self.run(labels, samples, columns, extras=extras)
        return run, self.model(run.metadata, [[0, 2], [0, -1]], [0, -1])

    def page(self, run, predictor=None, **changes):
        path = self.folder / "report.html"
        parts = {
            "recipe": '[dataset]\npath = "/home/ada/photos"\n',
            "file_size": 1000,
            "summary": SUMMARY,
            "diagram": DIAGRAM,
            "preprocess": lambda x: x.transpose(0, 3, 1, 2) / 255,
        }
        page = run_page(run, file=predictor or self.model(run.metadata), traits=Trait(0), **(parts | changes))
        path.write_text(page, "utf-8")
        return path


@pytest.fixture
def make(tmp_path):
    return Maker(tmp_path)


@pytest.fixture
def awkward_names():
    return (
        "<script>alert(1)</script>",
        '"><img src=missing.png>',
        "</style></svg></title>&amp;",
        "{{ 7 * 7 }}",
        "고양이",
        "crème brûlée",
        "חתול",
        "bell\x07 \u202eturned \udcff",
        "W" * 250,
    )
