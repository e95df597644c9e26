"""The tasks, by name. Each is imported only when it is needed."""

from collections.abc import Mapping
from pkgutil import resolve_name

from zoo.errors import ZooError
from zoo.runtime.metadata import Metadata
from zoo.tasks.interpreter import Interpreter

_INTERPRETERS = {
    "classification": "ClassInterpreter",
    "multilabel": "TagInterpreter",
    "regression": "ValueInterpreter",
    "anomaly": "AnomalyInterpreter",
    "multitask": "JointInterpreter",
}


def interpreter_for(task: str | Mapping[str, str]) -> type[Interpreter]:
    """`task` is a name, or one for each of several columns."""
    if (name := task if isinstance(task, str) else "multitask") not in _INTERPRETERS:
        raise ZooError(f"This zoograft does not know the task {name!r}. Upgrade it.")
    return resolve_name(f"zoo.tasks.{name}.interpreter:{_INTERPRETERS[name]}")


def interpreter_of(model: Metadata) -> Interpreter:
    return interpreter_for(model.task)(model.labels, model.details)
