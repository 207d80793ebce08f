"""The nearest-cluster search in fused kernels: low precision proposes, and float64 decides.

A query goes first to the tensor cores in float16, then to direct sums in float32, then to float64 products.
It stops at the first whose error bound proves that no cluster outside the proposals is as near.
"""

import math

import numpy as np
import torch
import triton

from agglom._gpu import centres, propose
from agglom._gpu.codegen import device_function
from agglom._gpu.distances import metric_functions
from agglom._merge.merges import Merges, Ties, tie_ranks
from agglom._metrics.interval import SQEUCLIDEAN
from agglom._nearest.centres import GAP, SEPARATION, UNION, WIDENED, Space
from agglom._nearest.neighbours import Neighbours
from agglom._nearest.products import ProductSearch
from agglom._runtime.arrays import Array, beside, to_host

TENSOR_CORES = {"ROWS": 128, "num_warps": 8, "num_stages": 3}
DIRECT_SUMS = {"ROWS": 32, "num_warps": 4}
_FEWEST_VARIABLES_FOR_FLOAT16 = 5
_PROGRAMS_TO_FILL_DEVICE = 1024
_SHARE_LIMITS = (8, 128)
# Pairs times variables in one launch: about a tenth of a second, to leave room for Ctrl-C.
_LAUNCH_WORK = 2e13


class FusedSearch(ProductSearch):
    def __init__(self, space: Space, ties: Ties) -> None:
        super().__init__(space, ties)
        variables, anchors = space.variables, space.anchors.contiguous()
        self._depth = 32 if variables <= 32 else 64
        self._width = triton.cdiv(variables, self._depth) * self._depth
        moves = space.offsets.shape[1]
        self._space = (anchors, space.offsets if moves else anchors, space.traits, variables, moves)
        self._kind = beside(np.array(space.kind, np.float64), anchors)
        # Tensor cores truncate as they accumulate, so each term may cost two float32 epsilons of the norms.
        safety = 1 - (self._width + 16) * 2.0**-22
        self._frame = torch.cat([beside(np.array([self._scale, safety]), anchors), self._origin])
        self._margins = {
            True: self._margin(2.0**-11 * 1.01, 2.0**-25, 2.0**-20),
            False: self._margin(2.0**-24 * 1.01, 2.0**-36, (variables + 16) * 2.0**-23),
        }
        self._slot = np.empty(len(anchors), np.int32)
        self._pack()

    def _margin(self, relative: float, absolute: float, arithmetic: float) -> Array:
        absolute *= math.sqrt(self.space.variables)
        return beside(
            np.array([self._scale, relative, absolute, 1 + 1.01 * relative + arithmetic]), self._frame
        )

    def _pack(self) -> None:
        """Give the live clusters consecutive slots."""
        live, like = np.flatnonzero(self._alive).astype(np.int32), self._frame
        self._slot[live] = np.arange(len(live))
        self._packed = self._live = len(live)
        slots = triton.cdiv(len(live), propose.COLUMNS.value) * propose.COLUMNS.value
        self._halves = like.new_zeros((slots, self._width), dtype=torch.float16)
        self._singles = like.new_zeros((self.space.variables, slots), dtype=torch.float32)
        self._facts = like.new_full((4, slots), math.inf, dtype=torch.float32)
        self._facts[propose.SOFTNESS.value] = 1
        pairs = beside(np.stack([live, self._slot[live]]), like)
        self._names = torch.nn.functional.pad(pairs[0], (0, slots - len(live)))
        self._round(pairs)

    def _round(self, pairs: Array) -> None:
        count = pairs.shape[1]
        centres.round_centres[(triton.cdiv(count, centres.BATCH.value),)](
            *self._space, pairs, self._frame, self._halves, self._singles, self._facts, count, len(self._names),
            WIDTH=self._width,
        )  # fmt: skip

    def merge(self, merges: Merges) -> None:
        low, high, count = merges.low, merges.high, len(merges.low)
        pairs = beside(np.array([low, self._slot[low], high, self._slot[high]], np.int32), self._frame)
        centres.unite[(triton.cdiv(count, centres.BATCH.value),)](
            *self._space, pairs, self._facts, self._kind, count, len(self._names),
            GAP=device_function(GAP, 8), UNION=device_function(UNION, 8),
        )  # fmt: skip
        self._alive[high] = False
        self._live -= count
        if self._packed > 16_384 and self._live < 0.9 * self._packed:
            self._pack()
        else:
            self._round(pairs)

    def _search(self, names: np.ndarray, group: np.ndarray | None) -> Neighbours:
        groups = self._names if group is None else beside(group.astype(np.int32), self._frame)[self._names]
        distance, rank, equals = answers = np.zeros((3, len(names)))
        for halves in (True, False)[self.space.variables < _FEWEST_VARIABLES_FOR_FLOAT16 :]:
            unsure = np.flatnonzero(equals == 0)
            step = max(1024, int(_LAUNCH_WORK / (self._packed * (self._width + 128) * (1 if halves else 20))))
            for first in range(0, len(unsure), step):
                part = unsure[first : first + step]
                answers[:, part] = self._ask(self._slot[names[part]], groups, halves)
        nearest = tie_ranks(rank.astype(np.int64), self._ties)
        self.saw_tie |= bool(np.any(equals > 1))
        if len(unsure := np.flatnonzero(equals == 0)):
            _, nearest[unsure], distance[unsure] = super()._search(names[unsure], group)
        return Neighbours(names, nearest, distance)

    def _ask(self, slots: np.ndarray, groups: Array, halves: bool) -> np.ndarray:
        count, query_slots, all_slots = len(slots), beside(slots, self._frame), len(self._names)
        tuning = TENSOR_CORES if halves else DIRECT_SUMS
        blocks, tiles = triton.cdiv(count, tuning["ROWS"]), all_slots // propose.COLUMNS.value
        shares = min(triton.cdiv(_PROGRAMS_TO_FILL_DEVICE, blocks), tiles, _SHARE_LIMITS[-1])
        entries = query_slots.new_empty((3, count, shares, propose.KEPT.value))
        bounds, out = query_slots.new_empty((count, shares)), self._frame.new_empty((3, count))
        queries = self._singles
        if not halves:
            queries = queries[
                :, torch.nn.functional.pad(query_slots, (0, blocks * tuning["ROWS"] - count))
            ].contiguous()
        propose.propose[blocks, shares](
            queries, self._halves if halves else self._singles, query_slots, self._facts, groups, entries, bounds,
            count, queries.stride(0), all_slots, tiles, self.space.variables,
            SCALED=self.space.kind.size_scaled, GROUPED=groups is not self._names,
            WIDTH=self._width if halves else 0, DEPTH=self._depth, **metric_functions(SQEUCLIDEAN, 4), **tuning,
        )  # fmt: skip
        centres.decide[(count,)](
            *self._space, query_slots, self._names, groups, self._facts, entries, bounds, self._margins[halves], out,
            all_slots, shares, 1 if self._ties == "last" else -1,
            GAP=device_function(GAP, 8), SEPARATION=device_function(SEPARATION, 8), WIDENED=device_function(WIDENED, 8),
            SHARES=min(limit for limit in _SHARE_LIMITS if limit >= shares), num_warps=2,
        )  # fmt: skip
        return to_host(out)
