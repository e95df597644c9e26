"""Pictures that are labelled by the folder they lie in, by their file names, or by lists beside them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from zoo.data.samples import Dataset, Sample
from zoo.data.sources.verdicts import ALL_GOOD, GOOD, check_all_good
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError
from zoo.model_folder.contents import MANIFEST_FILE
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.folders.folder_samples import FolderSamples, read_sections
from zoo_plugins.datasets.folders.layout import Layout, LayoutFinder, no_classes
from zoo_plugins.datasets.folders.list_merge import Listed, merge_lists
from zoo_plugins.datasets.folders.list_search import find_lists
from zoo_plugins.datasets.folders.masks import Masks, find_masks
from zoo_plugins.datasets.lists.table import read_tables, tables_in
from zoo_plugins.datasets.options import FolderOptions
from zoo_plugins.datasets.sources import no_columns, read_either


def read(options: FolderOptions, path: Path | None) -> Dataset:
    if path is None:
        raise UsageError("Give the folder to read, as in `zoo train photos/`.")
    # An archive's encoding is that of its names, and its lists may have another.
    inner = options if path.is_dir() else options.loosened("encoding")
    return read_either(path, lambda root: read_folder(root, inner), options)


def read_known(root: Folder) -> Dataset:
    """Read a named set's class folders. Such a set has no options."""
    return replace(read_folder(root, FolderOptions(lone="wrapper")), reader={})


def read_folder(root: Folder, options: FolderOptions) -> Dataset:
    if (root.path / MANIFEST_FILE).is_file():
        raise UsageError(f"{root} is a model folder. Give the folder of pictures.")
    if not root.has_pictures and (home := _home_of_tables(root)) and not find_lists(root, options):
        return read_tables(home, options)
    masks = find_masks(root, options.masks)
    lists = find_lists(root, options.loosened("split"))
    if (options.label or options.split) and not lists:
        raise no_columns(root)
    finder, layout = _find_layout(root, options, {file.split for file in lists if file.split})
    sections = read_sections(finder, layout, options)
    listed = merge_lists(lists, sections, masks, options)
    if options.hint("task") == "anomaly" and not listed.placed:
        _take_loose_as_good(sections)
    if not (listed.placed or any(section.placed for section in sections)):
        doubts = [section.doubt for section in sections if section.doubt]
        raise next(iter([*listed.problems, *doubts]), no_classes(root))
    if options.split and "split" not in listed.settled:
        raise UsageError(f"The list in {root} has no column of splits called {options.split!r}.")
    _ask(layout, sections, listed, masks, options)
    settled = dict(listed.settled) if listed.placed else {}
    if finder.pattern.pattern != options.pattern:
        settled["pattern"] = finder.pattern.pattern
    if not listed.placed and any(
        sample.label == "-1" for section in sections for _, sample in section.placed
    ):
        settled["strays"] = False
    dataset = _dataset(sections, listed).with_splits(masks.attached)
    if masks.paths:
        use = " Anomaly detection sets its maps against them." * any(sample.mask for sample in dataset.test)
        notice(
            f"{masks.report()}{use} If they are pictures to learn from, give {options.flag(masks='keep')}."
        )
    return replace(dataset, reader=options.answers() | settled)


def _take_loose_as_good(sections: Sequence[FolderSamples]) -> None:
    """Training pictures need no class folder, since there is only one class to learn."""
    if any(split == "train" for section in sections for split, _ in section.placed):
        return
    for section in sections:
        if section.split == "train" and section.loose:
            check_all_good([sample.id for sample in section.loose])
            section.placed = [("train", replace(sample, label=GOOD)) for sample in section.loose]
            section.loose, section.doubt, section.labelled_by = [], None, ALL_GOOD


def _home_of_tables(folder: Folder) -> Folder | None:
    if tables_in(folder):
        return folder
    return _home_of_tables(folder.contents.folders[0]) if len(folder.contents.folders) == 1 else None


def _find_layout(
    root: Folder, options: FolderOptions, listed: Collection[str]
) -> tuple[LayoutFinder, Layout]:
    """The layout by the pattern that a model's data was read with, if that finds classes, else by the user's."""
    if (pattern := options.hint("pattern")) and "pattern" not in options.model_fields_set:
        finder = LayoutFinder(pattern, options, listed)
        layout = finder.layout(root)
        if any(map(finder.count_classes, layout.parts)) and not any(part.doubt for part in layout.parts):
            return finder, layout
    finder = LayoutFinder(options.pattern, options, listed)
    return finder, finder.layout(root)


def _ask(
    layout: Layout, sections: Sequence[FolderSamples], listed: Listed, masks: Masks, options: FolderOptions
) -> None:
    """Stop at the first doubt that no list has settled."""
    if masks.doubtful and any(section.placed for section in sections):
        raise UsageError(
            f"{some(masks.doubtful, 3)} may be masks, or pictures to learn from. To leave them out, give "
            f"{options.flag(masks='skip')}. To learn from them, give {options.flag(masks='keep')}."
        )
    for section in sections:
        if section.doubt and (section.placed or not any(split == "train" for split, _ in listed.placed)):
            raise section.doubt if section.placed else next(iter(listed.problems), section.doubt)
    if layout.doubt and not (listed.placed or listed.confirms_folders):
        raise layout.doubt


def _dataset(sections: Sequence[FolderSamples], listed: Listed) -> Dataset:
    samples: dict[str, list[Sample]] = defaultdict(list)
    for section in sections:
        for split, sample in section.placed:
            samples[split].append(sample)
        for text in section.notices:
            notice(text)
        if section.loose_are_strays:
            samples[section.split or "test"] += section.loose
        elif section.loose:
            samples["unlabelled"] += section.loose
            notice(
                f"Left out as unlabelled: {counted(len(section.loose), 'picture')} {section.where} "
                f"({some([Path(sample.id).name for sample in section.loose], 3)})."
            )
    for split, sample in listed.placed:
        samples[split].append(sample)
    skipped = dict.fromkeys([*(item for section in sections for item in section.skipped), *listed.skipped])
    sources = [
        *dict.fromkeys(section.labelled_by for section in sections if section.placed),
        *(f"{columns} of {some(names)}" for columns, names in listed.sources.items()),
    ]
    train, valid, test, unlabelled = (samples[split] for split in ("train", "valid", "test", "unlabelled"))
    return Dataset(train, valid, test, unlabelled, list(skipped), labelled_by=" and ".join(sources))
