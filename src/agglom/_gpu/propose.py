"""Proposes nearest neighbours from rounded centres, without writing their scores out.

A score and its column within the tile are packed into one integer key, so that one minimum finds both.
Each query keeps the four tiles with the lowest keys, each with its runner-up, and a bound on the rest.
Packing only lowers a score.
"""

import triton
import triton.language as tl

from agglom._gpu.distances import measure_tile

KEPT = tl.constexpr(4)
COLUMNS = tl.constexpr(128)
NO_KEY = tl.constexpr(2**31 - 1)
# The rows of the table of float32 facts about each slot.
BIAS, SPREAD, SOFTNESS, NORM = map(tl.constexpr, range(4))


@triton.jit
def _sift(held, offered):
    """The better of two (key, runner-up, tile) entries, then the worse."""
    wins = offered[0] < held[0]
    better = (
        tl.minimum(offered[0], held[0]),
        tl.where(wins, offered[1], held[1]),
        tl.where(wins, offered[2], held[2]),
    )
    worse = (
        tl.maximum(offered[0], held[0]),
        tl.where(wins, held[1], offered[1]),
        tl.where(wins, held[2], offered[2]),
    )
    return better, worse


@triton.jit
def _store_entry(at, stride, entry, wanted):
    for field in tl.static_range(3):
        tl.store(at + field * stride, entry[field], wanted)


@triton.jit(do_not_specialize=["count", "tiles", "variables"])
def propose(
    queries, centres, query_slots, facts, groups, entries, bounds, count, query_stride, slots, tiles, variables,
    START: tl.constexpr, STEP: tl.constexpr, FINISH: tl.constexpr, SCALED: tl.constexpr, GROUPED: tl.constexpr,
    WIDTH: tl.constexpr, DEPTH: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    """With a WIDTH, centres are float16 rows for the tensor cores; otherwise float32 columns to be summed.

    The grid's second axis shares out the tiles, so that a few queries still fill the device.
    """
    rows, lanes = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    share, shares = tl.program_id(1), tl.num_programs(1)
    own = tl.load(query_slots + tl.minimum(rows, count - 1))
    term: tl.constexpr = BIAS if WIDTH else SPREAD
    own_term, own_softness = tl.load(facts + term * slots + own), tl.load(facts + SOFTNESS * slots + own)
    own_group = tl.load(groups + own)
    if WIDTH:
        depth = tl.arange(0, DEPTH)
        query_rows = centres + own.to(tl.int64)[:, None] * WIDTH + depth[None, :]
        first_part = tl.load(query_rows)
    bound = tl.full((ROWS,), NO_KEY, tl.int32)
    first = second = third = fourth = (bound, bound, bound)
    for tile in range(share, tiles, shares):
        columns = tile * COLUMNS + lanes
        scores = tl.zeros((ROWS, COLUMNS), tl.float32)
        if WIDTH:
            others = centres + columns.to(tl.int64)[None, :] * WIDTH + depth[:, None]
            if WIDTH == DEPTH:
                scores = tl.dot(first_part, tl.load(others))
            else:
                for start in range(0, WIDTH, DEPTH):
                    scores = tl.dot(tl.load(query_rows + start), tl.load(others + start), scores)
            scores = scores * -2.0
        else:
            x, y = queries + rows[:, None], centres + columns[None, :]
            scores = measure_tile(
                x, y, query_stride, slots, variables, variables, scores, START, STEP, FINISH
            )
        scores = scores + tl.load(facts + term * slots + columns)[None, :] + own_term[:, None]
        if SCALED:
            # The approximate division is within the margin that the decision allows.
            scores = tl.fdiv(
                scores, own_softness[:, None] + tl.load(facts + SOFTNESS * slots + columns)[None, :]
            )
        keys = scores.to(tl.int32, bitcast=True) & -COLUMNS | lanes[None, :]
        if GROUPED:
            keys = tl.where(own_group[:, None] == tl.load(groups + columns)[None, :], NO_KEY, keys)
        key = tl.min(keys, 1)
        # Without its sign, the difference wraps the lowest key round to the highest.
        gap = tl.min((keys + ~key[:, None]).to(tl.uint32, bitcast=True), 1)
        entry = key, gap.to(tl.int32, bitcast=True) - ~key, tl.full((ROWS,), 0, tl.int32) + tile
        first, entry = _sift(first, entry)
        second, entry = _sift(second, entry)
        third, entry = _sift(third, entry)
        fourth, entry = _sift(fourth, entry)
        bound = tl.minimum(bound, entry[0])
    at, stride = entries + (rows.to(tl.int64) * shares + share) * KEPT, count.to(tl.int64) * shares * KEPT
    _store_entry(at, stride, first, rows < count)
    _store_entry(at + 1, stride, second, rows < count)
    _store_entry(at + 2, stride, third, rows < count)
    _store_entry(at + 3, stride, fourth, rows < count)
    tl.store(bounds + rows * shares + share, bound, rows < count)
