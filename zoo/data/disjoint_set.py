"""Union-find. Importing scipy's would add half a second to every command that reads data."""

from collections import defaultdict
from collections.abc import Iterable, Sequence


class DisjointSet:
    """The numbers below `count`, each alone at first. A set is known by its member of highest `rank`."""

    def __init__(self, count: int, rank: Sequence[int] | None = None) -> None:
        self._parent = list(range(count))
        self._sizes = [1] * count
        self._rank = range(count) if rank is None else rank

    def find(self, member: int) -> int:
        parent = self._parent
        while parent[member] != member:
            parent[member] = parent[parent[member]]
            member = parent[member]
        return member

    def join(self, members: Iterable[int]) -> None:
        heads = sorted({self.find(member) for member in members}, key=lambda head: (self._rank[head], head))
        for head in heads[:-1]:
            self._parent[head] = heads[-1]
            self._sizes[heads[-1]] += self._sizes[head]

    def size(self, member: int) -> int:
        return self._sizes[self.find(member)]

    def parts(self) -> list[list[int]]:
        members = defaultdict(list)
        for member in range(len(self._parent)):
            members[self.find(member)].append(member)
        return list(members.values())
