"""Pictures that are labelled by the folder they lie in, by their file names, or by lists beside them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from zoo.data.samples import Dataset, Sample
from zoo.data.walking import Folder
from zoo.errors import UsageError
from zoo.files import MANIFEST_FILE
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.layout import Layout, Surveyor, no_classes
from zoo_plugins.datasets.list_merge import Listed, merge_lists
from zoo_plugins.datasets.list_search import find_lists
from zoo_plugins.datasets.masks import Masks, find_masks
from zoo_plugins.datasets.options import FolderOptions
from zoo_plugins.datasets.shares import Share, read_shares
from zoo_plugins.datasets.sources import no_columns, read_either
from zoo_plugins.datasets.table import read_tables, tables_in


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
    if masks.paths:
        notice(f"{masks.report()} If they are pictures to learn from, give {options.flag(masks='keep')}.")
    lists = find_lists(root, options.loosened("split"))
    if (options.label or options.split) and not lists:
        raise no_columns(root)
    surveyor, layout = _survey(root, options, {found.split for found in lists if found.split})
    shares = read_shares(surveyor, layout, options)
    listed = merge_lists(lists, shares, masks, options)
    if not (listed.placed or any(share.placed for share in shares)):
        doubts = [share.doubt for share in shares if share.doubt]
        raise next(iter([*listed.problems, *doubts]), no_classes(root))
    if options.split and "split" not in listed.settled:
        raise UsageError(f"The list in {root} has no column of splits called {options.split!r}.")
    _ask(layout, shares, listed, masks, options)
    settled = dict(listed.settled) if listed.placed else {}
    if surveyor.pattern.pattern != options.pattern:
        settled["pattern"] = surveyor.pattern.pattern
    if not listed.placed and any(sample.label == "-1" for share in shares for _, sample in share.placed):
        settled["strays"] = False
    return replace(_dataset(shares, listed), reader=options.answers() | settled)


def _home_of_tables(folder: Folder) -> Folder | None:
    if tables_in(folder):
        return folder
    return _home_of_tables(folder.contents.folders[0]) if len(folder.contents.folders) == 1 else None


def _survey(root: Folder, options: FolderOptions, listed: Collection[str]) -> tuple[Surveyor, Layout]:
    """The layout by the pattern that a model's data was read with, if that finds classes, else by the user's."""
    if (pattern := options.hint("pattern")) and "pattern" not in options.model_fields_set:
        surveyor = Surveyor(pattern, options, listed)
        layout = surveyor.layout(root)
        if any(map(surveyor.count_classes, layout.parts)) and not any(part.doubt for part in layout.parts):
            return surveyor, layout
    surveyor = Surveyor(options.pattern, options, listed)
    return surveyor, surveyor.layout(root)


def _ask(
    layout: Layout, shares: Sequence[Share], listed: Listed, masks: Masks, options: FolderOptions
) -> None:
    """Stop at the first doubt that no list has settled."""
    if masks.doubtful and any(share.placed for share in shares):
        raise UsageError(
            f"{some(masks.doubtful, 3)} may be masks, or pictures to learn from. To leave them out, give "
            f"{options.flag(masks='skip')}. To learn from them, give {options.flag(masks='keep')}."
        )
    for share in shares:
        if share.doubt and (share.placed or not any(split == "train" for split, _ in listed.placed)):
            raise share.doubt if share.placed else next(iter(listed.problems), share.doubt)
    if layout.doubt and not (listed.placed or listed.confirms_folders):
        raise layout.doubt


def _dataset(shares: Sequence[Share], listed: Listed) -> Dataset:
    samples: dict[str, list[Sample]] = defaultdict(list)
    for share in shares:
        for split, sample in share.placed:
            samples[split].append(sample)
        for text in share.notices:
            notice(text)
        if share.loose_are_strays:
            samples[share.split or "test"] += share.loose
        elif share.loose:
            samples["unlabelled"] += share.loose
            notice(
                f"Left out as unlabelled: {counted(len(share.loose), 'picture')} {share.where} "
                f"({some([Path(sample.id).name for sample in share.loose], 3)})."
            )
    for split, sample in listed.placed:
        samples[split].append(sample)
    skipped = dict.fromkeys([*(item for share in shares for item in share.skipped), *listed.skipped])
    sources = [
        *dict.fromkeys(share.labelled_by for share in shares if share.placed),
        *(f"the column {column!r} of {some(names)}" for column, names in listed.sources.items()),
    ]
    train, valid, test, unlabelled = (samples[split] for split in ("train", "valid", "test", "unlabelled"))
    return Dataset(train, valid, test, unlabelled, list(skipped), labelled_by=" and ".join(sources))
