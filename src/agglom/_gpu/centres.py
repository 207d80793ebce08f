"""The float64 side of the fused search: merging centres, rounding them, and deciding among proposals."""

import triton
import triton.language as tl

from agglom._gpu.propose import BIAS, COLUMNS, KEPT, NO_KEY, NORM, SOFTNESS, SPREAD
from agglom._nearest import centres

_WEIGHT_TRAIT, _SOFTNESS_TRAIT, _SPREAD_TRAIT = map(
    tl.constexpr, (centres.WEIGHT, centres.SOFTNESS, centres.SPREAD)
)
BATCH = tl.constexpr(32)


@triton.jit
def _gaps(space, a, b, wanted, first, GAP: tl.constexpr):
    """One batch of variables of the gaps from the centres `a` to the centres `b`, both given as columns."""
    anchors, offsets, _, variables, moves = space
    variable = first + tl.arange(0, BATCH)[None, :]
    at_a, at_b, real = (
        a.to(tl.int64) * variables + variable,
        b.to(tl.int64) * variables + variable,
        variable < variables,
    )
    return GAP(
        tl.zeros((b.shape[0], BATCH), tl.float64),
        tl.load(anchors + at_a, real, other=0.0),
        tl.load(offsets + at_a, real & (moves > 0), other=0.0),
        tl.load(anchors + at_b, real & wanted, other=0.0),
        tl.load(offsets + at_b, real & wanted & (moves > 0), other=0.0),
    )


@triton.jit
def _squared_gaps(space, a, b, wanted, GAP: tl.constexpr):
    squares = tl.zeros((b.shape[0], BATCH), tl.float64)
    for first in range(0, space[3], BATCH):
        gaps = _gaps(space, a, b, wanted, first, GAP)
        squares += gaps * gaps
    return tl.sum(squares, 1, keep_dims=True)


@triton.jit(do_not_specialize=["count", "variables", "moves"])
def unite(
    anchors,
    offsets,
    traits,
    variables,
    moves,
    pairs,
    facts,
    kind,
    count,
    slots,
    GAP: tl.constexpr,
    UNION: tl.constexpr,
):
    """`pairs` has the unions' names, their slots, the absorbed names, and their slots."""
    space, merge = (
        (anchors, offsets, traits, variables, moves),
        tl.program_id(0) * BATCH + tl.arange(0, BATCH)[:, None],
    )
    wanted = merge < count
    a, b = tl.load(pairs + merge, wanted, other=0), tl.load(pairs + 2 * count + merge, wanted, other=0)
    of_a, of_b = traits + 3 * a.to(tl.int64), traits + 3 * b.to(tl.int64)
    share, weight, softness, spread = UNION(
        tl.zeros((BATCH, 1), tl.float64), tl.load(kind), tl.load(kind + 1), tl.load(kind + 2),
        _squared_gaps(space, a, b, wanted, GAP),
        tl.load(of_a + _WEIGHT_TRAIT), tl.load(of_a + _SPREAD_TRAIT),
        tl.load(of_b + _WEIGHT_TRAIT), tl.load(of_b + _SPREAD_TRAIT),
    )  # fmt: skip
    # Several threads hold each value, and all must have read it before one overwrites it.
    tl.debug_barrier()
    tl.store(of_a + _WEIGHT_TRAIT, weight, wanted)
    tl.store(of_a + _SOFTNESS_TRAIT, softness, wanted)
    tl.store(of_a + _SPREAD_TRAIT, spread, wanted)
    for first in range(0, variables, BATCH):
        variable = first + tl.arange(0, BATCH)[None, :]
        at, real = offsets + a.to(tl.int64) * variables + variable, wanted & (variable < variables)
        moved = tl.load(at, real) + share * _gaps(space, a, b, wanted, first, GAP)
        tl.debug_barrier()
        tl.store(at, moved, real)
    emptied = tl.load(pairs + 3 * count + merge, wanted, other=0)
    tl.store(facts + BIAS * slots + emptied, float("inf"), wanted)
    tl.store(facts + SPREAD * slots + emptied, float("inf"), wanted)


@triton.jit(do_not_specialize=["count", "variables", "moves"])
def round_centres(
    anchors,
    offsets,
    traits,
    variables,
    moves,
    pairs,
    frame,
    halves,
    singles,
    facts,
    count,
    slots,
    WIDTH: tl.constexpr,
):
    """`pairs` has names, then their slots. `frame` has the scale, the bias's safety factor, then the origin."""
    index = tl.program_id(0) * BATCH + tl.arange(0, BATCH)[:, None]
    wanted, scale = index < count, tl.load(frame)
    name = tl.load(pairs + index, wanted, other=0).to(tl.int64)
    slot = tl.load(pairs + count + index, wanted, other=0).to(tl.int64)
    squares = tl.zeros((BATCH, BATCH), tl.float64)
    for first in range(0, variables, BATCH):
        variable = first + tl.arange(0, BATCH)[None, :]
        at, real = name * variables + variable, wanted & (variable < variables)
        shifted = tl.load(anchors + at, real, other=0.0) - tl.load(
            frame + 2 + variable, variable < variables, other=0.0
        )
        single = ((shifted + tl.load(offsets + at, real & (moves > 0), other=0.0)) * scale).to(tl.float32)
        half = single.to(tl.float16)
        tl.store(singles + variable.to(tl.int64) * slots + slot, single, real)
        tl.store(halves + slot * WIDTH + variable, half, real)
        squares += half.to(tl.float64) * half.to(tl.float64)
    square = tl.sum(squares, 1, keep_dims=True)
    spread = tl.load(traits + 3 * name + _SPREAD_TRAIT) * scale * scale
    tl.store(facts + BIAS * slots + slot, (square + spread) * tl.load(frame + 1), wanted)
    tl.store(facts + SPREAD * slots + slot, spread, wanted)
    tl.store(facts + SOFTNESS * slots + slot, tl.load(traits + 3 * name + _SOFTNESS_TRAIT), wanted)
    tl.store(facts + NORM * slots + slot, tl.sqrt(square), wanted)


@triton.jit
def _try_slots(space, table, own, start, stop, found, sign, GAP: tl.constexpr, SEPARATION: tl.constexpr):
    """Measure these slots, and update `found`: the least distance, its highest rank, and how many share it."""
    (names, groups, spreads), traits = table, space[2]
    best, rank, equals = found
    name = tl.load(names + own).to(tl.int64)
    for first in range(start, stop, BATCH):
        slot = tl.minimum(first + tl.arange(0, BATCH)[:, None], stop - 1)
        wanted = (first + tl.arange(0, BATCH)[:, None] < stop) & (tl.load(spreads + slot) < float("inf"))
        wanted &= tl.load(groups + slot) != tl.load(groups + own)
        other = tl.load(names + slot)
        of_own, of_other = traits + 3 * name, traits + 3 * other.to(tl.int64)
        distances = SEPARATION(
            tl.zeros((BATCH, 1), tl.float64), _squared_gaps(space, name, other, wanted, GAP),
            tl.load(of_own + _SOFTNESS_TRAIT), tl.load(of_other + _SOFTNESS_TRAIT),
            tl.load(of_own + _SPREAD_TRAIT), tl.load(of_other + _SPREAD_TRAIT),
        )  # fmt: skip
        least = tl.minimum(best, tl.min(tl.where(wanted, distances, float("inf"))))
        at_least = wanted & (distances == least)
        rank = tl.maximum(
            tl.where(least == best, rank, -NO_KEY), tl.max(tl.where(at_least, sign * other, -NO_KEY))
        )
        equals = tl.where(least == best, equals, 0) + tl.sum(at_least.to(tl.int32))
        best = least
    return best, rank, equals


@triton.jit
def _highest_key(distance, margins, WIDENED: tl.constexpr):
    """No cluster within this distance has a higher key. Empty slots do."""
    scale, drift, growth = margins
    score = tl.sum(WIDENED(tl.zeros((1,), tl.float64), distance * scale * scale, drift, growth))
    return tl.minimum(score, 3e38).to(tl.float32).to(tl.int32, bitcast=True) | (COLUMNS - 1)


@triton.jit(do_not_specialize=["shares", "sign", "variables", "moves"])
def decide(
    anchors, offsets, traits, variables, moves, query_slots, names, groups, facts, entries, bounds, margins, out,
    slots, shares, sign,
    GAP: tl.constexpr, SEPARATION: tl.constexpr, WIDENED: tl.constexpr, SHARES: tl.constexpr,
):  # fmt: skip
    """Write each query's distance, its neighbour's rank, and how many are as near: 0 if that is not proven.

    `margins` has the scale, a coordinate's relative error, a centre's absolute error, and a score's growth.
    """
    query, count = tl.program_id(0).to(tl.int64), tl.num_programs(0).to(tl.int64)
    space, table = (anchors, offsets, traits, variables, moves), (names, groups, facts + SPREAD * slots)
    own = tl.load(query_slots + query)
    drift = tl.load(margins + 1) * 2 * tl.load(facts + NORM * slots + own) + 2 * tl.load(margins + 2)
    drift /= tl.sqrt(tl.load(facts + SOFTNESS * slots + own).to(tl.float64))
    margin = tl.load(margins), drift, tl.load(margins + 3)

    places, proposed = tl.arange(0, SHARES * KEPT), entries + query * shares * KEPT
    keys = tl.load(proposed + places, places < shares * KEPT, other=NO_KEY)
    best, rank, equals = (
        tl.full((), float("inf"), tl.float64),
        tl.full((), -NO_KEY, tl.int32),
        tl.full((), 0, tl.int32),
    )
    key, place = tl.min(keys, 0, return_indices=True)
    limit = _highest_key(best, margin, WIDENED)
    while key <= limit:
        runner_up = tl.load(proposed + count * shares * KEPT + place)
        tile = tl.load(proposed + 2 * count * shares * KEPT + place) * COLUMNS
        slot = tile + (key & (COLUMNS - 1))
        alone = _try_slots(space, table, own, slot, slot + 1, (best, rank, equals), sign, GAP, SEPARATION)
        if runner_up <= _highest_key(alone[0], margin, WIDENED):
            alone = _try_slots(
                space, table, own, tile, tile + COLUMNS, (best, rank, equals), sign, GAP, SEPARATION
            )
        best, rank, equals = alone
        limit = _highest_key(best, margin, WIDENED)
        keys = tl.where(places == place, NO_KEY, keys)
        key, place = tl.min(keys, 0, return_indices=True)
    share = tl.arange(0, SHARES)
    proven = tl.min(tl.load(bounds + query * shares + share, share < shares, other=NO_KEY)) > limit
    tl.store(out + query, best)
    tl.store(out + count + query, rank.to(tl.float64))
    tl.store(out + 2 * count + query, tl.where(proven, equals, 0).to(tl.float64))
