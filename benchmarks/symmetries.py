"""Which flips and turns fine-tuning would use, for each folder of classes that is given."""

import sys
import warnings

import zoo
from zoo.fit.assembly.candidate import assemble
from zoo.preparation.prepare import prepare

warnings.simplefilter("ignore", zoo.ZooWarning)
for folder in sys.argv[1:]:
    recipe = zoo.Recipe(data=folder, backbone="mobilenetv3", size=128, freeze="none")
    augment = assemble(recipe, prepare(recipe)).recipe.training.augment
    used = [key for key in ("flip", "flip_vertical", "turn", "rotate") if getattr(augment, key)]
    print(f"{folder}: {', '.join(used) or 'none'}")
