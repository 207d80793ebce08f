"""Seeded checks of what a rule claims about itself."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from agglom._rules.rule import Cluster, Rule

_TOLERANCE = 1e-9


def _situations() -> Iterator[tuple[list[Cluster], float, float, list[float]]]:
    """Four clusters; the heights of a with b and of c with d; and the four distances across, none lower."""
    random = np.random.default_rng(0)
    for trial in range(300):
        scale = 10.0 ** random.uniform(-4, 4)
        sizes = random.integers(1, (2, 4, 200)[trial % 3], 4).astype(float)
        heights = scale * random.random(4) * (sizes > 1)
        d_ab, d_cd = scale * (1 + random.random(2))
        across = max(d_ab, d_cd) + scale * random.choice([0, 0.01, 1, 100]) * random.random(4)
        yield list(map(Cluster, sizes, heights)), d_ab, d_cd, list(across)


def _update(rule: Rule, *arguments: object) -> float:
    rule.formulas  # noqa: B018 (a rule that does not compile is reported as that)
    with np.errstate(all="ignore"):
        result = float(rule.update(*arguments))  # type: ignore[arg-type]
    if math.isnan(result):
        raise rule.nan_error()
    return result


def _between_unions(
    rule: Rule, clusters: list[Cluster], d_ab: float, d_cd: float, across: list[float]
) -> float:
    """The distance between the unions when a and b merge before c and d."""
    (a, b, c, d), (d_ac, d_ad, d_bc, d_bd) = clusters, across
    to_c, to_d = _update(rule, d_ac, d_bc, d_ab, a, b, c), _update(rule, d_ad, d_bd, d_ab, a, b, d)
    return _update(rule, to_c, to_d, d_cd, c, d, Cluster(a.size + b.size, d_ab))


@functools.cache
def check_reducible(rule: Rule) -> None:
    def refuse(reason: str) -> ValueError:
        return ValueError(
            f"the linkage rule {rule.name!r} is not reducible: {reason}. Register it with reducible=False"
        )

    for (a, b, c, d), d_ab, d_cd, (d_ac, d_ad, d_bc, d_bd) in _situations():
        result = _update(rule, d_ac, d_bc, d_ab, a, b, c)
        if result < min(d_ac, d_bc) * (1 - _TOLERANCE):
            raise refuse(f"for d_ac={d_ac:g}, d_bc={d_bc:g}, d_ab={d_ab:g} it gives {result:g}, below both")
        one_way = _between_unions(rule, [a, b, c, d], d_ab, d_cd, [d_ac, d_ad, d_bc, d_bd])
        other_way = _between_unions(rule, [c, d, a, b], d_cd, d_ab, [d_ac, d_bc, d_ad, d_bd])
        if not math.isclose(one_way, other_way, rel_tol=_TOLERANCE):
            raise refuse(f"its result depends on the order of merges ({one_way:g} or {other_way:g})")


@functools.cache
def ignores_units(rule: Rule) -> bool:
    """Whether scaling the distances only scales the result, so that extreme data may be rescaled."""
    factor = 2.0**40
    for clusters, d_ab, _, (d_ac, _, d_bc, _) in _situations():
        plain = _update(rule, d_ac, d_bc, d_ab, *clusters[:3])
        grown = [Cluster(size, height * factor) for size, height in clusters[:3]]
        scaled = _update(rule, d_ac * factor, d_bc * factor, d_ab * factor, *grown)
        if not math.isclose(scaled, plain * factor, rel_tol=_TOLERANCE):
            return False
    return True
