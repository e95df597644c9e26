"""Says what is wrong with a run's data."""

from collections import Counter
from collections.abc import Sequence

from zoo.data.geometry import Geometry
from zoo.data.survey import Survey
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.report.metrics import Evaluation
from zoo.report.run import Audit
from zoo.text import counted, some

_MUCH_SHRUNK = 6


def check_trainable(found: Survey, source: str) -> None:
    """Refuse data that can't give a classifier, and give notice of what may spoil one."""
    dataset = found.dataset
    if skipped := dataset.skipped:
        notice(
            f"Skipped {counted(len(skipped), 'file')}: {some([f'{s.path} ({s.reason})' for s in skipped], 3)}."
        )
    if len(dataset.classes) < 2:
        has = f"only one class, {dataset.classes[0]!r}" if dataset.classes else "no readable training samples"
        cause = f" {skipped[-1].path}: {skipped[-1].reason}." if skipped else ""
        raise UsageError(
            f"{source} has {has}.{cause} A classifier needs two classes or more, each in a folder of its own."
        )
    counts = Counter(sample.label for sample in dataset.train)
    if strays := counts.pop(None, 0):
        notice(f"Left out of training: {counted(strays, 'sample')} of no class.")
    if small := [f"{label} ({count})" for label, count in counts.items() if count <= 2]:
        notice(
            f"These classes have only one or two samples: {some(small)}. They are learnt, but their accuracy can "
            "hardly be measured."
        )
    if found.conflicts:
        notice(
            f"{counted(len(found.conflicts), 'sample has', 'samples have')} copies under another label, such as "
            f"{found.conflicts[0][0].id}. report.html shows them."
        )


def check_shrinking(found: Survey, geometry: Geometry | None) -> None:
    if geometry is None:
        return
    left, top, right, bottom = geometry.edges
    width, height = found.typical_size
    factor = max(width * (right - left) / geometry.width, height * (bottom - top) / geometry.height)
    if factor >= _MUCH_SHRUNK:
        notice(
            f"Pictures of {width}×{height} are shrunk {factor:.0f} times, to {geometry.width}×{geometry.height}, so a "
            f"detail under {factor:.0f} pixels wide can vanish. If such details matter, try a larger `--size`, or "
            "keep the part that matters, as in `--preprocess region:left=0.25,right=0.75`."
        )


def audit_of(found: Survey, suspects: Evaluation | None, notices: Sequence[str] = ()) -> Audit:
    return Audit(
        found.dataset.skipped,
        found.duplicates,
        found.conflicts,
        found.leaks,
        suspects,
        found.related,
        notices,
    )
