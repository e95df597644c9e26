"""What surrounds the steps of training: the device, other processes, earlier runs and a second try."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any

from zoo.data.pictures.decode import Changed
from zoo.errors import ZooError
from zoo.fit import distributed
from zoo.fit.device import Device, choose_device, running_on
from zoo.model_folder.contents import ModelFolder, read_json
from zoo.model_folder.destination import Destination
from zoo.preparation.prepare import Data
from zoo.progress import collected_notices, shown, status
from zoo.recipe.settings import Recipe
from zoo.runtime.model_file import ModelFile


class TrainingRun:
    def __init__(self, asked: Recipe, destination: Destination, device: Device, may_reuse: bool) -> None:
        self.asked = asked
        """The settings that the user gave."""
        self.destination, self.device, self._may_reuse = destination, device, may_reuse
        self.finishing = False
        """True once the other processes are only waiting for the first."""
        self.folder, self.metrics = str(destination.path), dict[str, Any]()
        """Where the model went, and its figures. They are known once the run has ended."""

    def is_done(self, key: str, data: Data) -> bool:
        """Whether the destination already holds this run. Without `force`, another model there is an error."""
        distributed.check_alike(data.digest)
        return distributed.from_main(lambda: self._is_done(key))

    def writes_model(self) -> bool:
        """Of several processes, the first goes on alone after fitting."""
        self.finishing = True
        return distributed.is_main()

    def _is_done(self, key: str) -> bool:
        for path in self.destination.earlier_runs() if self._may_reuse else ():
            if ModelFolder(path).is_of_run(key):
                self.destination.take(path)
                with suppress(ZooError):
                    if ModelFolder(path).is_whole() and ModelFile(path, "cpu"):
                        status(f"{path} already holds this very run. Use --force to train it again.")
                        return True
                status(f"{path} holds this run, but is damaged, so it is trained again.")
                break
        self.destination.check_free()
        return False


@contextmanager
def training_run(
    recipe: Recipe, destination: Destination, device: str | None, *, may_reuse: bool
) -> Iterator[TrainingRun]:
    run = TrainingRun(recipe, destination, choose_device(device, recipe.training.precision), may_reuse)
    failure = None

    def outcome() -> tuple[str, Any]:
        if failure:
            raise failure
        return str(destination.path), read_json(ModelFolder(destination.path).metrics)

    with collected_notices(), running_on(run.device, recipe.seed), distributed.process_group():
        try:
            yield run
        except ZooError as error:
            if not run.finishing:
                raise
            failure = error  # which the waiting processes must hear of
        run.folder, run.metrics = distributed.from_main(outcome)


def restarts_on_change[**P, Result](train: Callable[P, Result]) -> Callable[P, Result]:
    """Start once more if a picture's file is changed during the run."""

    @wraps(train)
    def restarting(*args: P.args, **kwargs: P.kwargs) -> Result:
        try:
            return train(*args, **kwargs)
        except Changed:
            if distributed.world_size() > 1:
                raise
        with shown(bool(kwargs.get("progress"))):
            status("Pictures were changed during the run, so it starts again.")
        return train(*args, **kwargs)

    return restarting
