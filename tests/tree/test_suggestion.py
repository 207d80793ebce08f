import numpy as np
import pytest
from scipy.spatial.distance import pdist
from trees import blobs, chain_tree, scipy_tree

import agglom


@pytest.mark.parametrize("clusters", [2, 3, 5, 8])
@pytest.mark.parametrize("variables", [8, 28])
def test_planted_clusters_are_found(clusters, variables):
    data = blobs(clusters, clusters, 9, variables)
    tree = scipy_tree(data)
    for suggestion in (tree.suggest_k(data), tree.suggest_k()):
        assert suggestion.k == suggestion.evidence["k"][0] == clusters
        assert suggestion.runners_up[0] == suggestion.evidence["k"][1]
        assert f"Suggested: {clusters} clusters" in repr(suggestion)
    distances = pdist(data)
    assert agglom.cluster_distances(distances).suggest_k(distances).k == clusters


def test_rings_are_found_by_single_linkage():
    rng = np.random.default_rng(0)
    angles, radii = np.linspace(0, 2 * np.pi, 200), np.tile([1, 2], 100) + 0.05 * rng.normal(size=200)
    data = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    assert scipy_tree(data, "single").suggest_k(data).k == 2


@pytest.mark.parametrize("noise", ["normal", "uniform", "lognormal"])
@pytest.mark.parametrize("shape", [(43, 28), (200, 2), (100, 1)])
def test_noise_has_no_clusters(noise, shape):
    data = getattr(np.random.default_rng(0), noise)(size=shape)
    suggestion = scipy_tree(data).suggest_k(data)
    assert (suggestion.k, suggestion.has_clusters) == (1, False)
    assert suggestion.reason.startswith("No distinct clusters")
    assert suggestion.runners_up


def test_an_outlier_is_not_a_cluster():
    data = np.random.default_rng(0).normal(size=(60, 3))
    data[0] = 100
    assert scipy_tree(data, "average").suggest_k(data).k == 1


def test_repeated_values_and_components():
    data = np.repeat([[0], [3], [7]], 10, axis=0)
    assert scipy_tree(data).suggest_k(data).k == 3
    assert scipy_tree(data * 0).suggest_k(data * 0).k == 1
    distances = [1, np.inf, np.inf, np.inf, np.inf, 2]
    assert agglom.cluster_distances(distances).suggest_k(distances).k == 2
    assert agglom.cluster_distances([np.inf] * 3).suggest_k().k == 3
    assert "too few cases" in chain_tree(2).suggest_k().reason


def test_the_reason_warns_of_heaps_of_equal_cases():
    heaps = np.repeat([[1.0], [3.0], [5.0]], 10, axis=0)
    assert "90% of the cases repeat another" in agglom.cluster(heaps).suggest_k(heaps).reason
    spread = heaps + np.random.default_rng(0).normal(0, 0.05, heaps.shape)
    suggestion = agglom.cluster(spread).suggest_k(spread)
    assert suggestion.k == 3
    assert "repeat" not in suggestion.reason


@pytest.mark.parametrize("method", ["ward", "average"])
@pytest.mark.parametrize("shape", [(200, 3), (200, 5), (1000, 4)])
def test_the_steps_of_a_rating_scale_are_not_clusters(shape, method):
    rng = np.random.default_rng(0)
    alike = np.clip(np.rint(rng.normal(4, 0.6, shape)), 1, 5)
    assert agglom.cluster(alike, method).suggest_k(alike).k == 1
    divided = np.where(np.arange(len(alike))[:, None] % 2, alike + 1, 5 - alike).clip(1, 5)
    assert agglom.cluster(divided, method).suggest_k(divided).k == 2
