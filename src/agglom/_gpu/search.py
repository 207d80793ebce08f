"""The nearest-cluster search in fused kernels: the tensor cores propose, and direct float64 sums decide.

A query is tried in float16, then in float64, and stops once the error bound proves that no cluster outside
the proposals is as near. One that has too many rivals for that is left to the array version.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
import triton

from agglom._gpu import centres, propose
from agglom._gpu.codegen import device_function
from agglom._merge.merges import Merges, Ties, tie_ranks
from agglom._nearest.centres import GAP, SEPARATION, UNION, WIDENED, Space
from agglom._nearest.neighbours import Neighbours
from agglom._nearest.products import ProductSearch
from agglom._runtime.arrays import Array, beside, row_blocks, to_host


class Tier(NamedTuple):
    dtype: Any
    sums: Any
    relative_error: float  # of a rounded coordinate
    absolute_error: float
    term_error: float  # of each term of a product, against the norms; tensor cores truncate as they add
    deepest: int  # variables in one product
    slowness: int


FLOAT16 = Tier(torch.float16, torch.float32, 2.0**-11, 2.0**-25, 2.0**-22, 64, 1)
FLOAT64 = Tier(torch.float64, torch.float64, 2.0**-52, 0.0, 2.0**-51, 16, 15)
# With few variables the work is in ranking the scores, and with many it is in feeding the tensor cores.
_FEW_VARIABLES = {"ROWS": 64, "num_warps": 4, "num_stages": 3}
_MANY_VARIABLES = {"ROWS": 256, "num_warps": 8, "num_stages": 3}
_IN_FLOAT64 = {"ROWS": 64, "num_warps": 8, "num_stages": 2}
_ONE_WARP = {"num_warps": 1, "enable_fp_fusion": False}
_FEWEST_VARIABLES_FOR_FLOAT16 = 4
_PROGRAMS_TO_FILL_DEVICE = 1024
_SHARE_LIMITS = (8, 128)
# Pairs times variables in one launch: about a tenth of a second, to leave room for Ctrl-C.
_LAUNCH_WORK = 2 * 10**13
# With fewer slots than this, empty ones cost less than closing them up.
_FEWEST_TO_REPACK = 16_384


class Rounded(NamedTuple):
    """One tier's copy of the centres, by slot."""

    tier: Tier
    centres: Array
    facts: Array
    frame: Array
    depth: int


class FusedSearch(ProductSearch):
    def __init__(self, space: Space, ties: Ties) -> None:
        super().__init__(space, ties)
        anchors, moves = space.anchors.contiguous(), space.offsets.shape[1]
        self._space = (anchors, space.offsets if moves else anchors, space.traits, space.variables, moves)
        self._kind = beside(np.array(space.kind, np.float64), anchors)
        self._slot = np.empty(len(anchors), np.int32)
        self._gap, self._union, self._separation, self._widened = (
            device_function(program, 8) for program in (GAP, UNION, SEPARATION, WIDENED)
        )
        self._pack()

    def _pack(self) -> None:
        """Give the live clusters consecutive slots."""
        live = np.flatnonzero(self._alive).astype(np.int32)
        self._slot[live] = np.arange(len(live))
        self._packed = self._live = len(live)
        self._names = beside(np.pad(live, (0, -len(live) % propose.COLUMNS.value)), self._kind)
        self._halves = self._rounded(FLOAT16)

    def _rounded(self, tier: Tier) -> Rounded:
        variables, slots, like = self.space.variables, len(self._names), self._kind
        depth = min(max(16, triton.next_power_of_2(variables)), tier.deepest)
        width, relative = triton.cdiv(variables, depth) * depth, 1.01 * tier.relative_error
        # Keys are float32, whatever the tier.
        errors = [relative, tier.absolute_error * math.sqrt(variables), 1 + relative + 2.0**-19]
        frame = beside(np.array([self._scale, *errors, 1 - (width + 16) * tier.term_error]), like)
        facts = like.new_ones((3, slots), dtype=tier.sums)
        facts[propose.BIAS.value] = math.inf
        copy = Rounded(
            tier,
            like.new_zeros((slots, width), dtype=tier.dtype),
            facts,
            torch.cat([frame, self._origin]),
            depth,
        )
        live = np.flatnonzero(self._alive)
        self._round(copy, beside(np.array([live, self._slot[live]], np.int32), like))
        return copy

    def _round(self, copy: Rounded, pairs: Array) -> None:
        count, (slots, width) = pairs.shape[1], copy.centres.shape
        centres.round_centres[(triton.cdiv(count, centres.CENTRES.value),)](
            *self._space, pairs, copy.frame, copy.centres, copy.facts, count, slots, WIDTH=width, **_ONE_WARP
        )

    def merge(self, merges: Merges) -> None:
        low, high, count = merges.low, merges.high, len(merges.low)
        pairs = beside(np.array([low, self._slot[low], high, self._slot[high]], np.int32), self._kind)
        centres.unite[(triton.cdiv(count, centres.CENTRES.value),)](
            *self._space,
            pairs,
            self._halves.facts,
            self._kind,
            count,
            GAP=self._gap,
            UNION=self._union,
            **_ONE_WARP,
        )
        self._alive[high] = False
        self._live -= count
        if self._packed > _FEWEST_TO_REPACK and self._live < 0.85 * self._packed:
            self._pack()
        else:
            self._round(self._halves, pairs)

    def _search(self, names: np.ndarray, group: np.ndarray | None) -> Neighbours:
        groups = self._names if group is None else beside(group.astype(np.int32), self._kind)[self._names]
        if self.space.variables >= _FEWEST_VARIABLES_FOR_FLOAT16:
            answers = self._ask_in_parts(self._halves, names, groups)
        else:
            answers = np.zeros((3, len(names)))
        distance, rank, equals = answers
        if len(unsure := np.flatnonzero(equals == 0)):
            answers[:, unsure] = self._ask_in_parts(self._rounded(FLOAT64), names[unsure], groups)
            unsure = unsure[equals[unsure] == 0]
        nearest = tie_ranks(rank.astype(np.int64), self._ties)
        self.saw_tie |= bool(equals.max(initial=0) > 1)
        if len(unsure):
            _, nearest[unsure], distance[unsure] = super()._search(names[unsure], group)
        return Neighbours(names, nearest, distance)

    def _ask_in_parts(self, copy: Rounded, names: np.ndarray, groups: Array) -> np.ndarray:
        work, asking = self._packed * (copy.centres.shape[1] + 128) * copy.tier.slowness, self._slot[names]
        parts = [self._ask(copy, asking[part], groups) for part in row_blocks(len(names), work, _LAUNCH_WORK)]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((3, 0)), *parts], axis=1)

    def _ask(self, copy: Rounded, asking: np.ndarray, groups: Array) -> np.ndarray:
        count, query_slots, (slots, width) = len(asking), beside(asking, self._kind), copy.centres.shape
        tuning = _IN_FLOAT64 if copy.tier is FLOAT64 else _FEW_VARIABLES if width <= 128 else _MANY_VARIABLES
        blocks = triton.cdiv(count, tuning["ROWS"])
        shares = min(
            triton.cdiv(_PROGRAMS_TO_FILL_DEVICE, blocks), slots // propose.COLUMNS.value, _SHARE_LIMITS[-1]
        )
        entries = query_slots.new_empty((3, count, shares, propose.KEPT.value))
        bounds, out = query_slots.new_empty((count, shares)), self._kind.new_empty((3, count))
        propose.propose[blocks, shares](
            copy.centres, copy.facts, query_slots, groups, entries, bounds, count, slots,
            SCALED=self.space.kind.size_scaled, GROUPED=groups is not self._names, WIDTH=width, DEPTH=copy.depth,
            enable_fp_fusion=True, **tuning,
        )  # fmt: skip
        centres.decide[(count,)](
            *self._space, query_slots, self._names, groups, copy.facts, entries, bounds, copy.frame, out,
            slots, shares, 1 if self._ties == "last" else -1,
            GAP=self._gap, SEPARATION=self._separation, WIDENED=self._widened,
            SHARES=min(limit for limit in _SHARE_LIMITS if limit >= shares), **_ONE_WARP,
        )  # fmt: skip
        return to_host(out)
