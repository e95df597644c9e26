"""anomalib's PatchCore with its default settings, from a folder in MVTec AD's layout to a measured model."""

import sys
import tempfile
import time
from pathlib import Path

start = time.perf_counter()

from anomalib.data import Folder  # noqa: E402 (imports are timed too)
from anomalib.engine import Engine  # noqa: E402
from anomalib.models import Patchcore  # noqa: E402

root = Path(sys.argv[1])
defects = [f"test/{folder.name}" for folder in (root / "test").iterdir() if folder.name != "good"]
data = Folder(
    root.name, "train/good", root, defects, "test/good", val_split_mode="same_as_test", num_workers=2
)
with tempfile.TemporaryDirectory() as scratch:
    engine, model = Engine(default_root_dir=scratch), Patchcore(visualizer=False)
    engine.fit(model, datamodule=data)
    (figures,) = engine.test(model, datamodule=data)
print(f"PatchCore: AUROC {figures['image_AUROC']:.1%} in {time.perf_counter() - start:.0f} s")
