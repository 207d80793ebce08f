"""scikit-learn's own tests of its estimator, from the installed package, run against ours."""

import inspect
import warnings

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from agglom import AgglomerativeClustering

with warnings.catch_warnings():
    warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
    upstream = pytest.importorskip("sklearn.cluster.tests.test_hierarchical")

THEIRS = upstream.AgglomerativeClustering
globals().update(
    {
        name: test
        for name, test in vars(upstream).items()
        if name.startswith("test") and "AgglomerativeClustering" in inspect.getsource(test)
    }
)


def _deliberate_difference(name, parameters):
    """The reason, from docs/drop-ins.md, why a test must fail."""
    if name == "test_agglomerative_clustering_distances":
        unasked = not parameters["compute_distances"] and parameters["distance_threshold"] is None
        return "distances_ is always set" if unasked else None
    if name == "test_agglomerative_clustering_with_distance_threshold":
        if parameters["linkage"] == "ward":
            return "every merge inside a cluster is below the threshold"
        return "a connectivity leaves the linkage over all pairs"
    return None


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(autouse=True)
def _our_estimator(request, monkeypatch):
    monkeypatch.setattr(upstream, "AgglomerativeClustering", AgglomerativeClustering)
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if parameters.get("Clustering") is THEIRS:
        monkeypatch.setitem(parameters, "Clustering", AgglomerativeClustering)
        request.node.funcargs["Clustering"] = AgglomerativeClustering
    elif "Clustering" in parameters:
        pytest.skip("FeatureAgglomeration is not ours")
    if reason := _deliberate_difference(request.node.originalname, parameters):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


@parametrize_with_checks([AgglomerativeClustering(), AgglomerativeClustering(linkage="average")])
def test_check_estimator(estimator, check):
    check(estimator)
