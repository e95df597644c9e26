"""Which candidates a recipe's search may try."""

from dataclasses import dataclass, replace

from zoo.data.pictures.geometry import shaped
from zoo.errors import UsageError
from zoo.fit.assembly.candidate import task_for
from zoo.inputs.pictures import Pictures
from zoo.inputs.protocol import Input
from zoo.options import Choice
from zoo.preparation.prepare import Data
from zoo.preparation.teaching import teacher_folder
from zoo.progress import notice
from zoo.protocols import BackboneSpec
from zoo.recipe.files import updated
from zoo.recipe.settings import ENTRANT_KEYS, Entrant, Recipe
from zoo.registry import registry
from zoo.tasks.task import Task
from zoo.text import some

_SMALL_NETWORK, _SMALLEST_NETWORK = "mobilenetv3", "mobilenetv3-small"
_DETAILED_FROZEN, _DETAILED_TUNED = (168, 168), (128, 256)
"""For a task that needs detail, the least and the most sides that are given to `shaped`."""
_SMALLER_SIDES = (140, 126, 112, 84)
_EARLY_LAYERS, _STUDENT_SIDES = "blocks.4", (224, 192, 160)
"""With those frozen, a step at 224 px costs what the whole network's does at 128."""
_FOR_ANY_CANDIDATE = {"balanced", "precision", "batch_size"}
"""The keys of `[training]` that leave the search open."""


@dataclass(frozen=True)
class Ladder:
    starts: tuple[Entrant, ...]
    """The first rung is the first of these that the budget and the limits allow."""
    next: tuple[Entrant, ...] = ()
    """Tried in this order, unless the first rung leaves little to gain."""
    further: tuple[Entrant, ...] = ()
    """Tried while the budget lasts."""
    smaller: tuple[Entrant, ...] = ()
    """The first of these that keeps to the limits stands in for the first of `next`, if that does not."""
    quicker: tuple[Entrant, ...] = ()
    """The same, for the frozen one of `next`."""
    students: tuple[Entrant, ...] = ()
    """The first of these that keeps to the limits goes before `next`, with its teacher if that is ahead."""
    is_listed: bool = False
    """Whether the recipe gave the candidates. Then none is passed over for being unlikely to win."""


def ladder_for(recipe: Recipe, data: Data, *, has_own_network: bool) -> Ladder | None:
    """None where the recipe says what to train."""
    task = task_for(recipe, data)
    if named := _settings_that_settle(recipe, data.input, task, has_own_network):
        if recipe.candidates:
            raise UsageError(
                f"`candidates` asks for a search, and {named} rules it out. Give one or the other."
            )
        for key in ("budget", "licences"):
            if getattr(recipe, key):
                notice(f"`{key}` has no effect: with {named} there is no search.")
        return None
    ladder = _listed(recipe) if recipe.candidates else _built_in(recipe, data, task)
    starts, following, further, smaller, quicker, students = (
        tuple(_at_size(entrant, recipe) for entrant in entrants if _is_allowed(entrant, recipe))
        for entrants in (
            ladder.starts,
            ladder.next,
            ladder.further,
            ladder.smaller,
            ladder.quicker,
            ladder.students,
        )
    )
    if not starts and not (rest := following or further):
        licences = sorted({_licence(entrant) for entrant in (*ladder.starts, *ladder.next)})
        raise UsageError(
            f"No candidate has the licence {some(recipe.licences)}. Theirs are: {'; '.join(licences)}."
        )
    starts = starts or rest[:1]
    return Ladder(starts, following, further, smaller, quicker, students, ladder.is_listed)


def recipe_for(entrant: Entrant, recipe: Recipe) -> Recipe:
    """The recipe that trains one entrant, with no search."""
    own = entrant.model_dump(include=set(ENTRANT_KEYS), exclude_none=True)
    own |= {"training.epochs": entrant.epochs} if entrant.epochs else {}
    return updated(without_search(recipe), own)


def with_student(recipe: Recipe, data: Data) -> Recipe:
    """Where there is no search, a teacher's student is still the first of the ladder, unless another is named."""
    if recipe.backbone or not recipe.teacher:
        return recipe
    student = _built_in(recipe, data, task_for(recipe, data)).starts[0]
    return updated(
        recipe,
        {
            "backbone": student.backbone,
            "size": recipe.size or student.size,
            "freeze": recipe.freeze or student.freeze,
        },
    )


def without_search(recipe: Recipe) -> Recipe:
    return updated(recipe, {"budget": None, "candidates": (), "licences": ()})


def _settings_that_settle(recipe: Recipe, model_input: Input, task: Task, has_own_network: bool) -> str:
    if not task.default_head:
        return "anomaly detection"
    if has_own_network:
        return "`network`"
    if not isinstance(model_input, Pictures):
        return "a table"
    keys = [key for key in ("backbone", "head", "freeze", "edits", "depths", "int8") if getattr(recipe, key)]
    keys += [
        key for key, value in recipe.training if key in recipe.training.model_fields_set and value is not None
    ]
    return next((f"`{key}`" for key in keys if key not in _FOR_ANY_CANDIDATE), "")


def _listed(recipe: Recipe) -> Ladder:
    for entrant in recipe.candidates:
        _licence(entrant)  # so that a misspelt name is found before any training
        if teacher_folder(entrant.teacher):
            raise UsageError(
                "A candidate's teacher is a backbone. Give a model as the recipe's own `teacher`."
            )
    starts = recipe.candidates if recipe.max_mb or recipe.max_ms else recipe.candidates[:1]
    return Ladder(starts, recipe.candidates[1:], is_listed=True)


def _built_in(recipe: Recipe, data: Data, task: Task) -> Ladder:
    default = Choice(name=data.input.default_backbone)
    shape, needs_detail = data.survey.typical_size, task.habits.needs_detail

    def tuned(name: str, scale: float) -> Entrant:
        least, most = (round(scale * side) for side in _DETAILED_TUNED)
        size, cost = (shaped(shape, (least, most), 16), 12) if needs_detail else (least, 4)
        return Entrant(backbone=Choice(name=name), size=size, freeze="none", cost=cost * scale**2)

    def frozen(name: str, side: int, depths: int | None = None) -> Entrant:
        return Entrant(backbone=Choice(name=name), size=side, depths=depths, cost=0.15 * (side / 160) ** 2)

    usual = tuned(_SMALL_NETWORK, 1)
    smaller = (tuned(_SMALL_NETWORK, 0.75), *(tuned(_SMALLEST_NETWORK, scale) for scale in (1, 0.75, 0.5)))
    later_layers = (
        usual.model_copy(update={"size": side, "freeze": _EARLY_LAYERS, "cost": 4 * (side / 224) ** 2})
        for side in (() if needs_detail else _STUDENT_SIDES)
    )
    students = (*later_layers, usual, *smaller)
    if recipe.teacher:
        return Ladder(students)
    first = Entrant(backbone=default, size=shaped(shape, _DETAILED_FROZEN, 14) if needs_detail else None)
    ladder = Ladder((first,), (usual, first.model_copy(update={"depths": 4})))
    lower = [frozen(_SMALL_NETWORK, 160, 4), frozen(_SMALL_NETWORK, 160), frozen(_SMALL_NETWORK, 96)]
    if is_limited := bool(recipe.max_mb or recipe.max_ms):
        sides = ((_SMALL_NETWORK, (224, 192, 160, 128, 96)), (_SMALLEST_NETWORK, (160, 128, 96, 64)))
        lower = [frozen(name, side, depths) for name, own in sides for side in own for depths in (4, None)]
        taught = tuple(student.model_copy(update={"teacher": default.name}) for student in students)
        ladder = replace(ladder, smaller=smaller, students=taught)
    if is_limited or recipe.budget:
        sizes = [
            first,
            *(Entrant(backbone=default, size=side, cost=(side / 168) ** 2) for side in _SMALLER_SIDES),
        ]
        # int8 saves about as much time as the next size down, and loses less.
        may_round = recipe.max_ms and recipe.int8 is None and not recipe.weight_bits
        rounded = (None, True) if may_round else (None,)
        own = [entrant.model_copy(update={"int8": int8}) for entrant in sizes for int8 in rounded]
        deeper = tuple(entrant.model_copy(update={"depths": 4}) for entrant in own[1:])
        ladder = replace(ladder, starts=(*own, *lower), quicker=deeper if is_limited else ())
    if not recipe.budget:
        return ladder
    specs = [entry.spec for entry in registry().entries("backbones") if isinstance(entry.spec, BackboneSpec)]
    offered = [
        Entrant(backbone=Choice(name=spec.name), **dict(rung)) for spec in specs for rung in spec.rungs
    ]
    return replace(ladder, further=tuple(sorted(offered, key=lambda entrant: entrant.cost)))


def _at_size(entrant: Entrant, recipe: Recipe) -> Entrant:
    """A size that the user gave holds for all but the candidates that they listed with their own."""
    return entrant.model_copy(update={"size": None}) if recipe.size and not recipe.candidates else entrant


def _licence(entrant: Entrant) -> str:
    return registry().find("backbones", entrant.backbone.name).spec.licence


def _is_allowed(entrant: Entrant, recipe: Recipe) -> bool:
    return not recipe.licences or _licence(entrant).casefold() in map(str.casefold, recipe.licences)
