import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from trees import chain_tree

import agglom
from agglom._cli.main import main
from agglom._plot.style import CLUSTER_COLOURS

EXAMPLE = Path(__file__).parents[2] / "examples" / "usarrests.csv"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Open a report offline. Any script error, or any request for another file, fails the test."""
    context, faults = browser.new_context(offline=True), []

    def show(html):
        path = tmp_path / "report.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield show
    context.close()
    assert faults == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


@pytest.fixture(scope="module")
def example():
    frame = pd.read_csv(EXAMPLE, index_col=0)
    return agglom.cluster(frame, standardize="z"), frame


def test_changing_k_recolours_and_updates_members_and_profiles(show, example):
    tree, frame = example
    page = show(agglom.report(tree, frame, k=2))
    for k, choose in [
        (2, None),
        (5, lambda: page.fill("#k", "4")),
        (3, lambda: page.click("#scores [data-k='3']")),
    ]:
        if choose:
            choose()
        labels = tree.cut(k)
        members = [texts(card, "li") for card in page.locator("#members article").all()]
        assert members == [frame.index[labels == cluster].tolist() for cluster in range(k)]
        colours = page.locator(".branch").evaluate_all(
            "paths => paths.map(path => path.getAttribute('stroke'))"
        )
        assert colours[:50] == [CLUSTER_COLOURS[label] for label in labels[tree.leaves("spss")]]
        means = [float(cell.split()[0]) for cell in texts(page, "#profile tbody tr:nth-child(2) td")]
        np.testing.assert_allclose(means, frame["Murder"].groupby(labels).mean(), atol=1e-3)


def test_the_search_box_follows_a_case(show, example):
    tree, frame = example
    page = show(agglom.report(tree, frame, k=4))
    for query, name in [("alask", "Alaska"), ("virginia", "Virginia"), ("iowa", "Iowa")]:
        page.fill("#search", query)
        path, cluster = tree.path(name), tree.cut(4)[frame.index.get_loc(name)] + 1
        assert page.text_content("#found") == f"In cluster {cluster} of 4: {name}"
        assert texts(page, "#path td:nth-child(1)") == list(map(str, path["stage"]))
        assert texts(page, "#path td:nth-child(4)") == list(map(str, path["size"]))
        assert texts(page, "svg text.followed") == [name]
        assert page.locator("svg path.followed").count() == len(path)
    page.fill("#search", "Atlantis")
    assert page.text_content("#found") == "No case has that name."
    page.click("#unusual button >> nth=0")
    assert "No case stays alone longer" in page.text_content("#case-summary")


def test_the_axis_changes_scale(show, example):
    page = show(agglom.report(*example))
    page.select_option("#scale", index=2)
    assert texts(page, "#dendrogram > text")[:7] == ["0", "5", "10", "15", "20", "25", "Rescaled distance"]


def test_labels_stay_text(show):
    names = ["</script><i>a</i>", "=1+1", '"><i>{{ 7*7 }}', "<!-- é", "<i>left out"]
    frame = pd.DataFrame({"<i>x": [0, 1, 5, 7, np.nan]}, index=names)
    page = show(agglom.report(agglom.cluster(frame, missing="drop"), frame, k=2, title="<i>", notes=["<i>"]))
    page.fill("#search", "<!-- e")
    assert page.text_content("#case-name") == names[3]
    assert texts(page, "#members li") == names[:4]
    assert page.locator("i").count() == 0
    page.fill("#search", "left out")
    assert page.text_content("#found") == "Left out: <i>left out"
    with page.expect_download() as download:
        page.click("#download")
    saved = pd.read_csv(download.value.path(), keep_default_na=False, dtype=str)
    assert saved["case"].tolist() == [names[0], "'=1+1", *names[2:]]
    assert saved["k2"].tolist() == ["1", "1", "2", "2", ""]


@pytest.mark.parametrize("distances", [[], [0.0], [0.0] * 6, [1, np.inf, np.inf], [np.inf] * 3])
def test_degenerate_trees_show_every_case(show, distances):
    tree = agglom.cluster_distances(distances)
    page = show(agglom.report(tree, distances))
    page.fill("#search", "case 1")
    assert page.locator("#members li").count() == tree.n


@pytest.mark.parametrize("data", [[[1.0]], [[0], [1e200], [5e200]], [[1, 1]] * 200])
def test_extreme_data_is_reported(show, data):
    page = show(agglom.report(agglom.cluster(data), data, k=1))
    assert texts(page, "#profile tbody tr:first-child td") == [str(len(data))]


def test_a_large_report_stays_small(show):
    html = agglom.report(chain_tree(100_000), k=3)
    page = show(html)
    page.fill("#search", "case 77777")
    assert texts(page, "#members h3")[0] == "Cluster 1: 99,998 cases"
    assert texts(page, "#members .followed") == ["case 77777"]
    assert len(html) < 2_000_000
    assert page.locator("*").count() < 10_000


def test_the_command_writes_the_librarys_report(example, tmp_path, capsys):
    command = ["report", str(EXAMPLE), "--standardize", "z", "-o", str(tmp_path / "made.html")]
    assert main([*command, "--k", "3"]) == 0
    agglom.report(*example, tmp_path / "expected.html", k=3, title="Cluster analysis of usarrests.csv")
    assert (tmp_path / "made.html").read_bytes() == (tmp_path / "expected.html").read_bytes()
    assert main([*command, "--k", "51"]) == 2
    assert "k must be from 1 to 50" in capsys.readouterr().err


def test_the_command_reports_on_distances_and_on_a_saved_tree(example, tmp_path, capsys):
    tree, frame = example
    np.save(tmp_path / "distances.npy", agglom.distances(frame.to_numpy()))
    tree.save(tmp_path / "saved.tree")
    for arguments, has_silhouette in [
        ([tmp_path / "distances.npy", "--distances"], True),
        ([tmp_path / "saved.tree"], False),
        ([EXAMPLE, "--tree", tmp_path / "saved.tree"], True),
    ]:
        assert main(["report", *map(str, arguments), "-o", "-"]) == 0
        assert ("<th>Silhouette</th>" in capsys.readouterr().out) == has_silhouette
