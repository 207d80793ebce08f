import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from scipy.cluster import hierarchy
from trees import blobs, chain_tree, leaf_sets, random_tree, scipy_tree

from agglom import Tree, cluster, divide, flexible


def test_a_tree_stays_immutable_through_pickling():
    tree = pickle.loads(pickle.dumps(scipy_tree([0, 1, 5], names="abc")))
    assert repr(tree) == "<Tree of 3 cases, ward, euclidean>"
    assert tree.names == ("a", "b", "c")
    assert not any(array.flags.writeable for array in (tree.children, tree.heights, tree.sizes, tree.cases))
    with pytest.raises(FrozenInstanceError):
        tree.method = "single"


def test_scipy_round_trip_shares_no_memory():
    original = hierarchy.linkage(blobs(), "centroid")
    given = original.copy()
    tree = Tree.from_scipy(given)
    given[:] = tree.to_scipy()[:] = 0
    np.testing.assert_array_equal(tree.to_scipy(), original)
    np.testing.assert_array_equal(tree.leaves(), hierarchy.leaves_list(original))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([0, 1, 1, 2], "shape"),
        ([[0, 1, 1, 2], [2]], "differ in length"),
        ([[0, 1, np.nan, 2]], "row 0 of Z has a height that is negative or NaN"),
        ([[0, 1, -1, 2]], "height that is negative"),
        ([[0, 0.5, 1, 2]], "node number that is negative or not whole"),
        ([[0, np.nan, 1, 2]], "node number that is negative or not whole"),
        ([[0, -1, 1, 2]], "node number that is negative or not whole"),
        ([[0, np.inf, 1, 2]], "before it is formed"),
        ([[0, 4, 1, 2], [1, 3, 2, 3]], "row 0 of Z uses a cluster before"),
        ([[0, 1, 1, 2], [1, 3, 2, 3]], "row 1 of Z uses the same cluster more than once"),
        ([[0, 1, 1, 2], [2, 3, 2, 4]], "row 1 of Z counts excessive observations"),
        ([[0, 1, 1, 2], [2, 3, 2, 2]], "row 1 of Z gives a size"),
    ],
)
def test_an_invalid_z_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        Tree.from_scipy(matrix)


def test_members_and_leaves_are_input_rows():
    tree = replace(random_tree(0), cases=np.arange(25) * 2, rows=50)
    for stage, members in enumerate(leaf_sets(tree)[25:], 1):
        assert tree.members(stage).tolist() == [2 * leaf for leaf in sorted(members)]
    np.testing.assert_array_equal(tree.leaves(), 2 * hierarchy.leaves_list(tree.to_scipy()))
    with pytest.raises(ValueError, match="stage must be from 1 to 24"):
        tree.members(0)


def test_depth_is_no_obstacle():
    tree = chain_tree(50_000)
    np.testing.assert_array_equal(tree.leaves("spss"), np.arange(50_000))
    assert tree.table()["cluster_1"].max() == 1


@pytest.mark.parametrize("squared", [False, True])
def test_ward_coefficients_are_sums_of_squares(squared):
    tree = scipy_tree([0, 2, 8, 12])
    tree = replace(tree, heights=tree.heights ** (1 + squared), squared=squared)
    np.testing.assert_allclose(tree.table()["coefficient"], [2, 10, 91])


def test_a_similarity_is_its_own_coefficient():
    tree = replace(scipy_tree([0, 0.25, 1], "single"), similarity_maximum=1.0)
    assert tree.table()["coefficient"].tolist() == [0.75, 0.25]


def test_labels_and_marks():
    tree = scipy_tree([[0, 0], [10, 0], [5, 9]], "centroid", names="abc")
    table = replace(tree, tied=np.array([True, False])).table(labels=True, marks=True)
    assert [table[name].tolist() for name in ("label_1", "label_2", "inversion", "tie")] == [
        ["a", "a"],
        ["b", "c"],
        [False, True],
        [True, False],
    ]
    assert "tie" not in tree.table(marks=True).columns


@pytest.mark.parametrize(
    ("method", "metric"),
    [
        ("Ward", "Euclidean"),
        ("ward.D2", "sqeuclidean"),
        ("mcquitty", "manhattan"),
        ("average", "cosine_similarity"),
    ],
)
def test_from_scipy_resolves_names_as_cluster_does(method, metric):
    built = cluster(blobs(), method, metric)
    tree = Tree.from_scipy(built.to_scipy(), method=method, metric=metric)
    assert (tree.method, tree.metric) == (built.method, built.metric)
    np.testing.assert_array_equal(tree.table()["coefficient"], built.table()["coefficient"])


def test_from_scipy_takes_any_recorded_method_and_refuses_unknown_names():
    for built in (divide(blobs()), cluster(blobs(), flexible(-0.5))):
        assert Tree.from_scipy(built.to_scipy(), method=built.method).method == built.method
    with pytest.raises(ValueError, match=r"unknown method 'wrad'.*divisive"):
        Tree.from_scipy(built.to_scipy(), method="wrad")
    with pytest.raises(ValueError, match="unknown metric 'euclidian'"):
        Tree.from_scipy(built.to_scipy(), metric="euclidian")
