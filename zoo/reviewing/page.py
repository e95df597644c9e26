"""The review page: one HTML file that needs nothing else. All that it shows reaches it as JSON."""

import base64
import hashlib
import io
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from zoo.data.feedback.contents import size_of
from zoo.data.feedback.corrections import FILE_NAME
from zoo.data.pictures.decode import Unreadable, decode
from zoo.data.pictures.geometry import Geometry
from zoo.data.samples import Sample
from zoo.figures.thumbnails import data_uri
from zoo.parallel import ordered_map
from zoo.progress import bar
from zoo.reviewing.forms import Form
from zoo.reviewing.gathering import Material
from zoo.reviewing.questions import Question
from zoo.text import printable

MARK = "zoograft · review page"
_SIDE, _EXAMPLE_SIDE = 640, 80
_MOST_BYTES = 26_000
"""For a picture, so that 500 stay under 20 MB as text."""
_COARSE = 90
"""A picture this small is kept without loss, since it is shown far larger."""
_MOST_EXAMPLES = 300


def review_page(
    questions: Sequence[Question],
    form: Form[Any],
    material: Material,
    geometry: Geometry,
    *,
    title: str,
    command: str,
    identity: str,
    is_fair: bool,
    is_whole: bool,
) -> str:
    """`identity` is what the browser keeps work under. `is_fair` says that the unlabelled pictures were drawn at
    random, and `is_whole` that they are all there are.
    """
    pictures = []
    with bar("Drawing the page", len(questions)) as advance:
        for uri in ordered_map(lambda question: _picture(question.sample, geometry, _SIDE), questions):
            pictures.append(uri)
            advance(1)
    named = [*material.learnt, *material.labelled]
    examples = {each.class_name: each for each in reversed(named) if each.class_name}
    if len(examples) > _MOST_EXAMPLES:
        examples = {}
    shown = ordered_map(lambda sample: _picture(sample, geometry, _EXAMPLE_SIDE), examples.values())
    data = {
        "file": FILE_NAME,
        "field": form.field,
        "names": form.names(named),
        "examples": list(zip(examples, shown, strict=True)),
        "questions": [
            _item(each, uri, form, material) for each, uri in zip(questions, pictures, strict=True)
        ],
        "earlier": [each.model_dump(exclude_defaults=True) for each in material.corrections.values()],
        "settled": sorted(material.settled),
        "identity": hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:24],
        "isFair": is_fair,
        "isWhole": is_whole,
    }
    folder = files(__package__) / "templates"
    script, style, page = ((folder / f"review.{kind}").read_text("utf-8") for kind in ("js", "css", "html"))
    return jinja2.Template(page, autoescape=True).render(
        mark=MARK,
        is_picked=not is_fair and any(each.reason == "unlabelled" for each in questions),
        file=FILE_NAME,
        title=printable(title),
        command=printable(command),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=style,
    )


def _item(question: Question, picture: str, form: Form[Any], material: Material) -> dict[str, Any]:
    sample, hints = question.sample, form.hints(question.answer)
    # A model that has learnt a suspect label gives figures that argue for it.
    if question.suggested != form.proposed(question.answer):
        hints = [(name, "") for name, _ in hints]
    return {
        "name": printable(sample.id),
        "path": printable(str(sample.source.absolute()) if isinstance(sample.source, Path) else sample.id),
        "sha256": material.hashes[sample],
        "bytes": size_of(sample.source),
        "picture": picture,
        "reason": question.reason,
        "given": form.given(sample) if question.was else None,
        "was": question.was,
        "relabels": bool(question.was) and material.hashes[sample] not in material.corrections,
        "suggested": question.suggested,
        "hints": hints,
        "unknown": getattr(question.answer, "unknown", False),
    }


def _picture(sample: Sample, geometry: Geometry, side: int) -> str:
    """As large as its share of the page allows. Empty if the file has gone since it was answered."""
    try:
        image = decode(sample.source, geometry, at_least=(side, side))
    except Unreadable:
        return ""
    while True:
        image.thumbnail((side, side), Image.Resampling.BICUBIC)
        is_coarse = side > _EXAMPLE_SIDE and max(image.size) <= _COARSE
        image.save(buffer := io.BytesIO(), "webp", lossless=is_coarse, quality=70, method=1)
        if buffer.tell() <= _MOST_BYTES:
            return data_uri(buffer.getvalue(), "webp")
        side = int(max(image.size) * 0.92 * (_MOST_BYTES / buffer.tell()) ** 0.5)
