"""Single linkage as a minimum spanning tree, by Borůvka's algorithm.

Each round joins every component to its nearest, which at least halves their number. A case's distance to
the nearest case outside its component only grows, so most cases are never searched for again.
"""

from typing import Protocol

import numpy as np

from agglom._merge.merges import Merges, empty_merges
from agglom._nearest.neighbours import Neighbours
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.workers import Workers


class Components(Protocol):
    def nearest_outside(self, cases: np.ndarray, component: np.ndarray, reach: np.ndarray) -> Neighbours:
        """The nearest case in another component, for at least these cases.

        `reach` has each component's shortest known edge. A case that cannot equal it, or another answer for
        its component, may answer -1 and a lower bound.
        """


@inlined
def _root(parent: np.ndarray, case: int) -> int:
    while parent[case] != case:
        parent[case] = parent[parent[case]]
        case = parent[case]
    return case


@inlined
def _unite(parent: np.ndarray, one: int, other: int) -> tuple[int, int]:
    one, other = _root(parent, one), _root(parent, other)
    low, high = min(one, other), max(one, other)
    parent[high] = low
    return low, high


@kernel
def _shortest_edges(
    component: np.ndarray, nearest: np.ndarray, distance: np.ndarray, reach: np.ndarray, source: np.ndarray
) -> None:
    """Each component's shortest known way out. Edges that have become internal are forgotten."""
    for case in range(len(component)):
        own = component[case]
        if own == case:
            reach[own], source[own] = np.inf, -1
        if nearest[case] >= 0 and component[nearest[case]] == own:
            nearest[case] = -1
        if nearest[case] >= 0 and distance[case] < reach[own]:
            reach[own], source[own] = distance[case], case


@kernel
def _join(
    component: np.ndarray,
    nearest: np.ndarray,
    distance: np.ndarray,
    sources: np.ndarray,
    edges: Merges,
    count: int,
) -> int:
    for case in sources:
        # Only equal edges can close a cycle, and then any of them may be left out.
        low, high = _unite(component, case, nearest[case])
        if low != high:
            edges.low[count], edges.high[count] = min(case, nearest[case]), max(case, nearest[case])
            edges.height[count] = distance[case]
            count += 1
    for case in range(len(component)):
        component[case] = component[component[case]]
    return count


@kernel
def _name_by_lowest_case(edges: Merges, parent: np.ndarray) -> None:
    for stage in range(len(edges.low)):
        edges.low[stage], edges.high[stage] = _unite(parent, edges.low[stage], edges.high[stage])


def merges_along(links: Merges, n: int) -> Merges:
    """The merges between named clusters, from links that give each side by any of its cases."""
    merges = Merges(links.low.astype(np.int64), links.high.astype(np.int64), links.height)
    _name_by_lowest_case(merges, np.arange(n))
    return merges


def merge_by_spanning(components: Components, n: int, workers: Workers) -> Merges:
    """Returns the tree's finite edges, by height, for `merges_along`."""
    component, nearest, distance = np.arange(n), np.full(n, -1), np.zeros(n)
    reach, source = np.full(n, np.inf), np.empty(n, np.int64)
    edges, count = empty_merges(n - 1), 0
    while count < n - 1:
        _shortest_edges(component, nearest, distance, reach, source)
        roots = np.flatnonzero(sizes := np.bincount(component))
        if count:
            # The others will reach the largest component, which spares it the costliest search.
            largest = np.argmax(sizes)
            roots, reach[largest] = roots[roots != largest], -np.inf
        unsure = np.flatnonzero((nearest < 0) & (distance <= reach[component]))
        found = components.nearest_outside(unsure, component, reach)
        nearest[found.names], distance[found.names] = found.nearest, found.distance

        _shortest_edges(component, nearest, distance, reach, source)
        sources = source[roots]
        before, count = count, _join(component, nearest, distance, sources[sources >= 0], edges, count)
        workers.report("merging", count, n - 1)
        if count == before:
            break
    found_order = np.argsort(edges.height[:count])
    return Merges(*(column[found_order] for column in edges))
