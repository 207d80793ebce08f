"""Where each cluster lies in a triangle of distances. A union takes the later of its two positions."""

from typing import NamedTuple

import numpy as np

from agglom._merges import Merges


class Unions(NamedTuple):
    """A round's merges, in the order of their later positions. `a` is the side with the lower name."""

    a: np.ndarray
    b: np.ndarray
    d_ab: np.ndarray
    size_a: np.ndarray
    size_b: np.ndarray
    height_a: np.ndarray
    height_b: np.ndarray

    @property
    def places(self) -> np.ndarray:
        return np.maximum(self.a, self.b)


class Positions:
    """`names`, `size` and `height` go by position. An emptied position has the name -1."""

    def __init__(self, size: np.ndarray) -> None:
        self.names, self.size, self.height = np.arange(len(size)), size.copy(), np.zeros(len(size))
        self.of_name = self.names.copy()

    @property
    def occupied(self) -> np.ndarray:
        return np.flatnonzero(self.names >= 0)

    def unite(self, merges: Merges) -> Unions:
        a, b = self.of_name[merges.low], self.of_name[merges.high]
        order = np.argsort(np.maximum(a, b))
        a, b, size, height = a[order].astype(np.uint32), b[order].astype(np.uint32), self.size, self.height
        unions = Unions(a, b, merges.height[order], size[a], size[b], height[a], height[b])
        places, names = unions.places, merges.low[order]
        self.names[np.minimum(a, b)] = -1
        self.names[places], size[places], height[places] = names, unions.size_a + unions.size_b, unions.d_ab
        self.of_name[names] = places
        return unions

    def compact(self) -> np.ndarray:
        """Close the gaps. Returns the old position of each new one."""
        kept = self.occupied
        self.names, self.size, self.height = self.names[kept], self.size[kept], self.height[kept]
        self.of_name[self.names] = np.arange(len(kept))
        return kept
