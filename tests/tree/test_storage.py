import io
import json
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from trees import chain_tree

from agglom import Tree

STORED = Path(__file__).with_name("version-1.tree")


def full_tree():
    return replace(
        Tree.from_scipy(
            [[0, 2, 1.5, 2], [1, 4, 1.25, 3], [3, 5, np.inf, 4]], method="centroid", metric="cosine"
        ),
        cases=np.array([0, 1, 3, 4]),
        rows=5,
        names=("Zürich", 7, ("a", 2), None, 0.5),
        weights=np.array([1, 2, 0.5, 1]),
        route="matrix",
        standardize="z",
        missing="drop",
        squared=True,
        similarity_maximum=1.0,
        tied=np.array([True, False, False]),
    )


def assert_same(one, other):
    for field in fields(Tree):
        np.testing.assert_equal(getattr(one, field.name), getattr(other, field.name))


def rewritten(path, compression=zipfile.ZIP_STORED, **changes):
    """The stored file with some of its arrays or header entries replaced."""
    with zipfile.ZipFile(STORED) as source, zipfile.ZipFile(path, "w", compression) as target:
        for name in source.namelist()[1:]:
            array = io.BytesIO()
            np.save(array, changes.pop(name[:-4], np.load(io.BytesIO(source.read(name)))))
            target.writestr(name, array.getvalue())
        target.writestr("tree.json", json.dumps(json.loads(source.read("tree.json")) | changes))
    return path


@pytest.mark.parametrize("tree", [full_tree(), chain_tree(1), chain_tree(5000)])
def test_round_trip(tree, tmp_path):
    tree.save(tmp_path / "t")
    assert_same(Tree.load(tmp_path / "t"), tree)
    assert [path.name for path in tmp_path.iterdir()] == ["t"]


def test_negative_heights_load(tmp_path):
    tree = Tree.load(rewritten(tmp_path / "t", heights=np.array([1, -2.5, 3])))
    assert tree.heights.tolist() == [1, -2.5, 3]


def test_a_file_of_version_1_still_loads():
    assert_same(Tree.load(STORED), full_tree())
    with np.load(STORED) as archive:
        assert archive["heights"].tolist() == [1.5, 1.25, np.inf]


def test_other_names_become_text(tmp_path):
    replace(chain_tree(3), names=(pd.Timestamp("2020-01-02"), np.int64(3), np.nan)).save(tmp_path / "t")
    assert Tree.load(tmp_path / "t").names == ("2020-01-02 00:00:00", 3, "nan")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    full_tree().save(tmp_path / "t")
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        chain_tree(3).save(tmp_path / "t")
    assert_same(Tree.load(tmp_path / "t"), full_tree())
    assert [path.name for path in tmp_path.iterdir()] == ["t"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version 2.*upgrade"),
        ({"format": "other"}, "not a saved tree"),
        ({"children": np.array([[0, 5], [1, 4], [2, 3]])}, "before it is formed"),
        ({"children": np.array([[0, 1], [1, 4], [3, 5]])}, "same cluster more than once"),
        ({"heights": np.array([1, -np.inf, 2])}, "row 1 of its merges has a height"),
        ({"heights": np.array([1, np.nan, 2])}, "NaN"),
        ({"heights": np.array([1, 2, 3], object)}, "not a float64 array"),
        ({"cases": np.array([0, 1, 3, 5])}, "rising row numbers"),
        ({"weights": np.array([1, 1, -1.0, 1])}, "weights"),
        ({"names": ["a"]}, "one name for each row"),
        ({"n": 3}, "shape"),
        ({"rows": 10**18}, "impossible"),
        ({"squared": "yes"}, "'squared'"),
        ({"compression": zipfile.ZIP_DEFLATED}, "compressed"),
    ],
)
def test_a_bad_file_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=f"cannot load .*{message}"):
        Tree.load(rewritten(tmp_path / "t", **changes))


def test_damaged_bytes_give_the_same_tree_or_an_error(tmp_path):
    rng, original, path, refused = np.random.default_rng(0), STORED.read_bytes(), tmp_path / "t", 0
    for trial in range(1000):
        damaged = bytearray(original[: rng.integers(1, len(original))] if trial % 10 == 0 else original)
        for place in rng.integers(len(damaged), size=rng.integers(1, 4)):
            damaged[place] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            assert_same(Tree.load(path), full_tree())
        except ValueError:
            refused += 1
    assert 500 < refused < 1000


def test_odd_contents_give_a_usable_tree_or_an_error(tmp_path):
    rng, loaded = np.random.default_rng(0), 0
    oddities = [None, -1, 0, 4, 1e400, "", "ward", [], [[]] * 5, {}, True, 10**400]
    with zipfile.ZipFile(STORED) as archive:
        changes = [{key: value} for key in json.loads(archive.read("tree.json")) for value in oddities]
    for name in ("children", "cases") * 60:
        array = getattr(full_tree(), name).copy()
        array.flat[rng.integers(array.size)] = rng.choice([*range(-1, 8), 2**63 - 1, -(2**63)])
        changes.append({name: array})
    for change in changes:
        try:
            tree = Tree.load(rewritten(tmp_path / "t", **change))
        except ValueError:
            continue
        loaded += 1
        assert sorted(tree.leaves()) == tree.cases.tolist()
        assert tree.cut(k=3).max() == 2
        assert len(tree.table().to_text().splitlines()) == 4
    assert 0 < loaded < len(changes) / 2
