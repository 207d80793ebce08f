"""Rounds of reciprocal nearest neighbours, for reducible rules.

Under a reducible rule a merge brings no cluster closer to any other. So two clusters that are each other's
nearest will merge whatever else happens, and all such pairs can merge at once (Bruynooghe, 1977). For the
same reason a cluster keeps its neighbour until that neighbour merges, and its old distance is then a lower
bound. How the clusters are held and searched is left to a `Clusters` object.
"""

from typing import Protocol

import numpy as np

from agglom._merge.merges import Merges, Ties, concatenated, tie_ranks
from agglom._nearest.neighbours import Neighbours
from agglom._runtime.workers import Workers

# A hub that everything points at would be searched for again by everything after each of its merges.
# Capping the searches by the merges they bring keeps their total linear.
_SEARCHES_PER_MERGE = 32
_FEWEST_SEARCHES = 64
# Rounds give up once they have lost this share of the time that another loop needs for the rest. A few
# hundred clusters finish sooner in rounds of one merge than it takes to hand them over.
_TOLERATED_LOSS = 0.1
_FEWEST_TO_HAND_OVER = 300


class Clusters(Protocol):
    def nearest(self, names: np.ndarray) -> Neighbours:
        """The nearest other cluster, by the tie rule, for at least these clusters."""

    def merge(self, merges: Merges) -> None:
        """Merge disjoint pairs."""

    def break_even(self, live: int) -> float:
        """The merges that a round must bring to beat a loop that makes one merge at a time."""


def merge_in_rounds(clusters: Clusters, n: int, ties: Ties, workers: Workers) -> tuple[Merges, bool]:
    """Returns the merges, unsorted, and whether the rounds stalled before all finite ones were made."""
    live = np.arange(n)
    nearest, distance = np.zeros(n, np.int64), np.zeros(n)
    fresh, changed = np.zeros(n, np.bool_), np.zeros(n, np.bool_)
    rounds: list[Merges] = []
    searches, shortfall = n, 0.0
    while len(live) > 1:
        stale = live[~fresh[live]]
        complete = len(stale) <= searches
        if not complete:
            stale = _most_promising(stale, distance, tie_ranks(stale, ties), searches)
        found = clusters.nearest(stale)
        nearest[found.names], distance[found.names], fresh[found.names] = found.nearest, found.distance, True

        other = nearest[live]
        low = live[(live < other) & (nearest[other] == live)]
        low = low[fresh[low] & fresh[nearest[low]] & (distance[low] < np.inf)]
        if not len(low):
            if not complete:
                searches *= 2
                continue
            # Rounding can close a cycle of neighbours, all of them closest up to that rounding.
            low = live[[np.argmin(distance[live])]]
            if distance[low[0]] == np.inf:
                break
        merges = Merges(np.minimum(low, nearest[low]), np.maximum(low, nearest[low]), distance[low])
        rounds.append(merges)
        clusters.merge(merges)

        changed[merges.high] = True
        survives = ~changed[live]
        changed[merges.low] = True
        fresh[live[changed[other]]] = fresh[merges.low] = changed[merges.low] = False
        live = live[survives]
        workers.report("merging", n - len(live), n - 1)

        searches = max(_FEWEST_SEARCHES, _SEARCHES_PER_MERGE * len(low))
        shortfall = max(0.0, shortfall + clusters.break_even(len(live)) - len(low))
        if len(live) > _FEWEST_TO_HAND_OVER and shortfall > _TOLERATED_LOSS * len(live):
            return concatenated(*rounds), True
    return concatenated(*rounds), False


def _most_promising(stale: np.ndarray, bound: np.ndarray, rank: np.ndarray, count: int) -> np.ndarray:
    """The clusters with the lowest bounds, and among equals those that the tie rule would merge first."""
    bounds = bound[stale]
    limit = np.partition(bounds, count - 1)[count - 1]
    chosen, level = bounds < limit, np.flatnonzero(bounds == limit)
    chosen[level[np.argsort(-rank[level])[: count - np.count_nonzero(chosen)]]] = True
    return stale[chosen]
