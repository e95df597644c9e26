"""A hash of what a graph computes in inference mode."""

import hashlib
import secrets
from collections.abc import Mapping

from zoo.graph.hashing.digests import Digests
from zoo.graph.structure import Graph, Ref, mapped
from zoo.progress import status


def fingerprint(graph: Graph) -> str:
    """Vertices count by their places, so their names don't matter; nor do the device and memory format."""
    places = {name: place for place, name in enumerate(graph.vertices)}
    parts: dict[str, object] = {}
    for name, vertex in graph.vertices.items():
        arguments = mapped(vertex.arguments, Ref, lambda ref: f"@{places[ref.name]}")
        parts[name] = (vertex.kind, vertex.target if vertex.path is None else graph.part(name), arguments)
    return content_hash({**parts, "": [places[name] for name in graph.outputs]})


def content_hash(parts: Mapping[str, object]) -> str:
    """Of the values alone. One whose content can't be read, such as an open file, gives a new hash each time."""
    digest, digests = hashlib.sha256(), Digests()
    for name, part in parts.items():
        try:
            digest.update(digests(part))
        except Exception as error:  # The caller's objects refuse in any way.
            status(
                f"{name!r} holds something that can't be hashed ({error}), so no earlier result is reused."
            )
            return secrets.token_hex(digest.digest_size)
    return digest.hexdigest()
