"""What the tests of pipelines share: comparing trees, ragged batches, and new interpreters."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import agglom


def usual(data, *arguments, **options):
    """A cap on memory keeps a call off the direct kernels."""
    return agglom.cluster(data, *arguments, memory=1e12, **options)


def usual_of_distances(distances, *arguments, **options):
    return agglom.cluster_distances(distances, *arguments, memory=1e12, **options)


def assert_same(tree, expected):
    for field in dataclasses.fields(agglom.Tree):
        ours, theirs = getattr(tree, field.name), getattr(expected, field.name)
        if isinstance(theirs, np.ndarray):
            np.testing.assert_array_equal(ours, theirs, field.name, strict=True)
            assert not ours.flags.writeable
        else:
            assert ours == theirs, field.name


def assert_all_same(trees, expected):
    for tree, other in zip(trees, expected, strict=True):
        assert_same(tree, other)


def ragged(count, longest=40, width=3, seed=0):
    """Sets of every length from 1 up, every other one heavily tied."""
    random = np.random.default_rng(seed)
    sets = [random.normal(size=(1 + item % longest, width)) for item in range(count)]
    return [np.floor(cases) + 0.5 if item % 2 else cases for item, cases in enumerate(sets)]


def padded(sets, filler=np.nan):
    batch = np.full((len(sets), *np.max([cases.shape for cases in sets], axis=0)), filler)
    for layer, cases in zip(batch, sets, strict=True):
        layer[: len(cases), : cases.shape[1]] = cases
    return batch, [len(cases) for cases in sets]


def started(*arguments, cwd=None, **environment):
    """A new interpreter on this checkout. A variable that is given as None is unset."""
    environment = os.environ | {"PYTHONPATH": str(Path(agglom.__file__).parents[1])} | environment
    environment = {name: str(value) for name, value in environment.items() if value is not None}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], cwd=cwd, env=environment, text=True, **pipes)


def finished(process, status=0):
    with process:
        try:
            stdout, stderr = process.communicate(timeout=900)
        finally:
            process.kill()
    assert process.returncode == status, stdout + stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def python(*arguments, **options):
    return finished(started(*arguments, **options))
