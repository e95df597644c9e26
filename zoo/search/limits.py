"""Holds candidates to a recipe's `max_mb` and `max_ms`."""

import math
from decimal import ROUND_CEILING, Context

from zoo.errors import ZooError
from zoo.fit import distributed
from zoo.fit.assembly.candidate import Candidate, assemble
from zoo.fit.device import Device
from zoo.fit.fitting import untrained_footprint
from zoo.fit.footprint import Footprint, milliseconds
from zoo.fit.methods.working_copy import Trained
from zoo.fit.onnx_file import export_onnx
from zoo.inputs.pictures import Pictures
from zoo.preparation.prepare import Data
from zoo.progress import collected_notices, hushed
from zoo.protocols import BackboneSpec
from zoo.recipe.files import updated
from zoo.recipe.methods import Steps
from zoo.recipe.settings import Entrant, Recipe
from zoo.registry import registry
from zoo.runtime.extras import extras_of, stacked
from zoo.runtime.sessions import open_session, run_session
from zoo.search.ladder import recipe_for
from zoo.tasks.task import Decision

_FASTEST = (0.25, 0.75)
"""No core makes more billions of float32 multiplications in a millisecond, or of int8 ones."""
_BESIDE_THE_NETWORK = Footprint(1.02, 1.05)
"""The file is expected to cost so many times what its network does."""


class Limits:
    """A network is measured before it is trained, and its exported file afterwards."""

    def __init__(self, recipe: Recipe, data: Data, device: Device) -> None:
        self._recipe, self._data, self._device = recipe, data, device
        self._most = Footprint(recipe.max_mb or math.inf, recipe.max_ms or math.inf)
        self._measured: dict[str, dict[int, Footprint]] = {}
        """For each network, by the pixels of its input."""
        self._misses: dict[str, Footprint] = {}
        self._unloaded: list[Entrant] = []
        """Those that were surely over the limits."""
        self._is_named = False

    def __bool__(self) -> bool:
        return bool(self._recipe.max_mb or self._recipe.max_ms)

    def allow(self, entrant: Entrant, *, is_last: bool = False) -> bool:
        """Whether its file is likely to fit. What is surely too large is not even downloaded.

        But if the one that `is_last` fails, the likeliest of those is measured, in case it is the closest.
        """
        if not self:
            return True
        if self._least_excess(entrant) > 1:
            self._unloaded.append(entrant)
        elif self._measure(entrant):
            return True
        if is_last and self._unloaded:
            likeliest = min(reversed(self._unloaded), key=self._least_excess)
            if all(self._least_excess(likeliest) < self._excess(cost) for cost in self._misses.values()):
                return self._measure(likeliest) and self._measure(entrant)
        return False

    def check(self, candidate: Candidate) -> None:
        """For a network that the recipe names."""
        self._is_named = True
        if self and not self.fit(candidate.backbone, self._expected(candidate)):
            raise self.error()

    def of_file(self, trained: Trained) -> Footprint:
        """Export a candidate, and measure the file."""

        def measured() -> tuple[float, ...]:
            with hushed(True), collected_notices():
                decision = trained.candidate.task.calibrate(trained.evidence)
                exported = export_onnx(trained, decision)
            sample, metadata = trained.samples[0], exported.file.metadata
            batch = metadata.input.load_for_file(sample.id, sample.source, fixed_size=False)[None]
            extras = stacked([extras_of(sample.id, sample.extras, metadata.extra_inputs)])
            session = open_session(exported.content, "cpu", threads=1)
            time = milliseconds(
                lambda: run_session(session, metadata.input.name, batch, extras), 0.5, self._most.milliseconds
            )
            return (len(exported.content) + _added_by_refitting(trained, decision)) / 1e6, time

        return Footprint(*distributed.from_main(measured))

    def fit(self, name: str, cost: Footprint) -> bool:
        if self._excess(cost) > 1:
            self._misses[name] = cost
        return self._excess(cost) <= 1

    def error(self) -> ZooError:
        asked = " and ".join(
            f"{most:g} {unit}" for most, unit in zip(self._most, ("MB", "ms"), strict=True) if most < math.inf
        )
        name, cost = min(self._misses.items(), key=lambda miss: self._excess(miss[1]))
        return ZooError(
            f"No model fits in {asked}. The closest was {name}, with {_rounded_up(cost.megabytes)} MB and "
            f"{_rounded_up(cost.milliseconds)} ms. Raise the limit{self._other_remedies()}."
        )

    def _other_remedies(self) -> str:
        if not isinstance(self._data.input, Pictures):
            return ""
        if self._data.interpreter.name == "anomaly":
            return ", or try a smaller `--size` or `--backbone`"
        if self._is_named:
            return (
                ", or name a smaller backbone or size. A search looks for one only if no setting, such as "
                "`--backbone` or `--epochs`, says what to train"
            )
        return ", or name a smaller network, as in `--backbone small-cnn`"

    def _least_excess(self, entrant: Entrant) -> float:
        """Going by its backbone's listed costs, and by those measured at other sizes."""
        recipe, spec, pixels, measured = self._facts(entrant)
        megabytes = (spec.megabytes or 0) * (recipe.weight_bits or 8) / 32
        time = (spec.gmacs or 0) * pixels / (spec.size or math.inf) ** 2 / _FASTEST[bool(recipe.int8)]
        for other, cost in measured.items():
            # No cost falls faster than the pixels do. A listed size holds for any number of them.
            share = min(1, pixels / (other or 1))
            megabytes = cost.megabytes * (1 if spec.megabytes else share)
            time = max(time, cost.milliseconds * share)
        return self._excess(Footprint(megabytes, time))

    def _measure(self, entrant: Entrant) -> bool:
        """Whether its untrained network fits."""
        recipe, _, pixels, measured = self._facts(entrant)
        if pixels not in measured:
            frozen = recipe_for(entrant.model_copy(update={"freeze": None, "epochs": None}), self._recipe)
            measured[pixels] = self._expected(assemble(updated(frozen, {"teacher": None}), self._data))
        side = f" at {max(recipe.size)} px" if recipe.size else ""
        return self.fit(f"{entrant.backbone.name}{side}{' in int8' * bool(recipe.int8)}", measured[pixels])

    def _facts(self, entrant: Entrant) -> tuple[Recipe, BackboneSpec, int, dict[int, Footprint]]:
        """Its recipe, its backbone, its pixels, and what has been measured of that network."""
        recipe = recipe_for(entrant, self._recipe)
        spec = registry().find("backbones", entrant.backbone.name).spec
        pixels = math.prod(recipe.size) if recipe.size else (spec.size or 0) ** 2
        network = f"{entrant.backbone!r} {recipe.depths} {recipe.weight_bits} {recipe.int8}"
        return recipe, spec, pixels, self._measured.setdefault(network, {})

    def _expected(self, candidate: Candidate) -> Footprint:
        limit = self._most.milliseconds / _BESIDE_THE_NETWORK.milliseconds
        cost = distributed.from_main(
            lambda: tuple(untrained_footprint(candidate, self._data, self._device, limit))
        )
        return Footprint(*(own * share for own, share in zip(cost, _BESIDE_THE_NETWORK, strict=True)))

    def _excess(self, cost: Footprint) -> float:
        return max(own / most for own, most in zip(cost, self._most, strict=True))


def _added_by_refitting(trained: Trained, decision: Decision) -> int:
    """In bytes, at most. The tests for "unknown" keep a direction for every so many samples."""
    splits, method = trained.candidate.splits, trained.candidate.method
    if not (isinstance(method, Steps) and method.refit_epochs):
        return 0
    growth = 1 + len(splits.validation) / len(splits.train)
    return sum(
        own[:, 0].nbytes * (math.floor((own.shape[1] + 1) * growth) - own.shape[1])
        for name, own in decision.named_buffers()
        if name.endswith("directions") and own.shape[1]
    )


def _rounded_up(cost: float) -> str:
    """To three figures, so that it serves as a limit."""
    return f"{Context(3, ROUND_CEILING).create_decimal(str(cost)).normalize():f}"
