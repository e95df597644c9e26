"""Writes a model folder."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch

from zoo.fit.assembly.saved_network import plugin_packages, weights_file
from zoo.fit.onnx_file import Exported
from zoo.fit.steps.checkpoints import Checkpoint
from zoo.graph.blueprint import blueprint
from zoo.graph.drawing import svg
from zoo.model_folder.contents import FORMAT, Manifest
from zoo.model_folder.portable import remember, scrubber
from zoo.pipeline.advise import advise
from zoo.pipeline.run import TrainingRun
from zoo.preparation.prepare import Data
from zoo.preparation.record import record_of
from zoo.recipe.files import as_toml
from zoo.report.card import model_card
from zoo.report.findings import findings, write_findings
from zoo.report.page import paths_of_run, run_page
from zoo.search.search import Outcome
from zoo.tasks.results import Results
from zoo.tasks.task import Decision


def save(
    run: TrainingRun, exported: Exported, found: Outcome, decision: Decision, results: Results, data: Data
) -> None:
    trained = found.trained
    candidate, network, preprocessing = trained.candidate, trained.network, trained.body.preprocessing
    manifest = Manifest(
        format=FORMAT,
        run=candidate.run_key(data, trained.device),
        search=found.key,
        classes=list(data.interpreter.labels),
        preprocess=[choice.model_dump(mode="json") for choice in candidate.recipe.preprocess],
        network=blueprint(network),
        packages=plugin_packages(network),
        defaults=candidate.defaults,
    )
    learnt = [*candidate.splits.train, *candidate.splits.validation]
    without_home = scrubber(sample.id for sample in (*data.dataset.samples, *data.dataset.unlabelled))
    # The advice names no home folder as it is, and its commands must keep their paths whole.
    advice, sources = advise(run, found, results, data), run.asked.sources
    metrics = without_home(results.as_dict()) | advice
    results = replace(results, evaluation=replace(results.evaluation, advice=advice))
    with run.destination.staged() as folder, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(
            folder.write_network, exported.content, weights_file(preprocessing, network, decision)
        )
        recipe = as_toml(candidate.recipe, folder.path)
        page = run_page(
            results,
            file=exported.file,
            file_size=len(exported.content),
            recipe=recipe,
            summary=network.summary().as_dict(),
            diagram=svg(network),
            traits=data.survey.traits,
            preprocess=lambda pictures: preprocessing(torch.tensor(pictures)).numpy(),
            sources=sources,
        )
        listed = findings(results.evaluation, paths_of_run(results, sources), results.audit.suspects)
        write_findings(folder.findings, listed)
        folder.write(
            manifest,
            recipe=recipe,
            samples=record_of(data, learnt, is_taught=bool(candidate.recipe.teacher)),
            metrics=metrics,
            report=page,
            card=model_card(results, exported.file, len(exported.content), bool(candidate.recipe.teacher)),
        )
        writing.result()
    remember(manifest.run, candidate.recipe.data)
    for key in (manifest.run, *found.checkpoints):
        Checkpoint(key).discard()
