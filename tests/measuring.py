"""Distances by the array-API builder, which reads the same records as the tiles but compiles nothing."""

import array_api_strict as xp
import numpy as np

import agglom


def built(data, metric, **options):
    result = agglom.distances(xp.asarray(np.array(data, float)), metric=metric, condensed=True, **options)
    return np.from_dlpack(result)


def tiled(data, metric, **options):
    return agglom.distances(data, metric=metric, condensed=True, **options)
