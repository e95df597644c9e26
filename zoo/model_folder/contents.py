"""The files of a model folder, and the version of their format."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from zoo.errors import UsageError, ZooError
from zoo.files import flush
from zoo.model_folder.seal import sealed

FORMAT = 2
"""The version of the model folder and of the ONNX file's metadata."""
MANIFEST_FILE = "zoo.json"
"""It marks a model folder, which is never read as data."""
MODEL_FILE = "model.onnx"
OWN_NETWORK = "own network"
"""What a saved recipe has for a backbone that was built in Python."""
FINDINGS_FILE = "findings.csv"
"""The report's list of every mistake, suspect label and unknown answer."""
EXPORT_FILES = {f"model.{kinds}.onnx" for kinds in ("int8", "half", "fixed", "int8.fixed", "half.fixed")}
"""What `zoo export` writes beside it."""


def check_format(version: int, name: str) -> None:
    if version > FORMAT:
        raise ZooError(
            f"{name} has format version {version}, and this zoograft reads up to {FORMAT}. Upgrade zoograft."
        )


@dataclass(frozen=True)
class Manifest:
    """`zoo.json`. It names plugins, and never code."""

    format: int
    run: str
    """A hash of the recipe, the data and the starting weights."""
    classes: list[str]
    """The names of the network's outputs."""
    preprocess: list[dict[str, Any]]
    network: dict[str, Any]
    packages: list[str] = field(default_factory=list)
    """The plugin packages that the network needs."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The settings of the recipe that the run chose by itself, by dotted key."""
    search: str | None = None
    """As `run`, for the search that chose this model."""


class ModelFolder:
    """The paths of a model folder's files, whether they exist or not."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / MANIFEST_FILE
        self.onnx = self.path / MODEL_FILE
        self.weights = self.path / "weights.safetensors"
        self.recipe = self.path / "recipe.toml"
        self.samples = self.path / "samples.json"
        self.metrics = self.path / "metrics.json"
        self.report = self.path / "report.html"
        self.card = self.path / "README.md"
        self.findings = self.path / FINDINGS_FILE

    @classmethod
    def holding(cls, file: Path) -> Self | None:
        """The model folder that a file is part of, or is an export of."""
        folder = cls(file.parent)
        is_part = file in folder.parts or file.name in EXPORT_FILES
        return folder if is_part and folder.manifest.is_file() else None

    @classmethod
    def named(cls, text: str) -> Self | None:
        """The model folder that a text is the path of, or whose ONNX file it names."""
        path = Path(text).expanduser()
        return cls.holding(path if path.name == MODEL_FILE else path / MODEL_FILE)

    @property
    def parts(self) -> list[Path]:
        """The files that make up the model. The report only describes it."""
        return [self.manifest, self.onnx, self.weights, self.recipe, self.samples, self.metrics]

    def holds_a_model(self) -> bool:
        """Of any format. Other programs have a `zoo.json` too."""
        with suppress(OSError, ZooError, TypeError):
            return {"format", "run", "classes", "network"} <= set(read_json(self.manifest))
        return False

    def read_manifest(self) -> Manifest:
        from pydantic import TypeAdapter  # slow to import, and `zoo predict` reads no manifest

        if not self.manifest.is_file():
            raise UsageError(f"{self.path} is not a model folder: it has no {MANIFEST_FILE}.")
        data = read_json(self.manifest)
        with reading_part(self.manifest):
            check_format(data["format"], str(self.path))
            return TypeAdapter(Manifest).validate_python(data)

    def write_network(self, onnx: bytes, weights: bytes) -> None:
        """These files are large, so they are worth putting on the disk while the rest is made."""
        for path, content in ((self.onnx, onnx), (self.weights, weights)):
            path.write_bytes(content)
            flush(path)

    def write(
        self,
        manifest: Manifest,
        *,
        recipe: str,
        samples: Any,
        metrics: Any,
        report: str,
        card: str,
    ) -> None:
        self.recipe.write_text(recipe, "utf-8", "backslashreplace")
        self.report.write_text(report, "utf-8")
        self.card.write_text(sealed(card), "utf-8")
        self.samples.write_text(json.dumps(samples) + "\n")
        self.metrics.write_text(json.dumps(metrics) + "\n")
        self.manifest.write_text(json.dumps(asdict(manifest), indent=2) + "\n")

    def is_of_run(self, key: str) -> bool:
        with suppress(ZooError):
            manifest = self.read_manifest()
            return key in (manifest.run, manifest.search)
        return False

    def is_whole(self) -> bool:
        """Whether every file is there, and all but the ONNX file and the texts open."""
        from safetensors import SafetensorError, safe_open

        with suppress(ZooError, OSError, SafetensorError), safe_open(self.weights, "numpy"):
            read_json(self.metrics)
            read_json(self.samples)
            return all(path.stat().st_size for path in (*self.parts, self.report))
        return False


def read_json(path: Path) -> Any:
    with reading_part(path):
        return json.loads(path.read_bytes())


@contextmanager
def reading_part(path: Path) -> Iterator[None]:
    """Blame a file of a model folder for any value that the block can't use."""
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        raise ZooError(f"{path} is damaged ({error}). Copy the model folder again.") from error
