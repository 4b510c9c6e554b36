"""The report shows where a center lies beside all, and stays small for a wide group."""

import pickle
import re
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.infra.data.in_frames import open_for
from securefedyj.infra.data.writing import WriteOptions, report_page, write_features
from securefedyj.parameters import fitted_recipe
from tests.browser import browser_page

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.filterwarnings("error::RuntimeWarning")]

NAMES = [*(f"region {number}" for number in range(7)), "region <b>x</b>"]


def scanners():
    random = np.random.default_rng(0)
    values = [random.normal(size=(150, 1)) + random.normal(size=(150, 8)) + 20 + shift for shift in (0, 0, 2.5)]
    return {center: pd.DataFrame(own, columns=NAMES) for center, own in zip("abc", values, strict=True)}


def page_of(parameters, table, partitions=1):
    fitted, options = fitted_recipe(parameters), WriteOptions("csv", report=True)
    parts = [table[start::partitions] for start in range(partitions)]
    written, *others = (write_features(open_for(fitted, part), fitted, BytesIO(), options) for part in parts)
    for other in others:
        other.measured = pickle.loads(pickle.dumps(other.measured))
        written.merge(other)
    return report_page("c", fitted, written).decode()


def fit(tables, **keys):
    return securefedyj.simulate(tables, recipe={"groups": {"cortex": {"match": "region*", **keys}}})


def typical(page):
    return {title: float(figure) for title, figure in re.findall(r"<figcaption>([\w ]+): ([\d.]+) SD off", page)}


@pytest.fixture(scope="module")
def harmonised():
    parameters = fit(scanners(), harmonize=True, components=3).at("c")
    return parameters, page_of(parameters, scanners()["c"], partitions=3)


@pytest.mark.parametrize("keys", [{}, {"transform": "none", "scale": "none", "components": 2}])
def test_a_center_whose_columns_are_all_shifted_is_told_of_harmonize(keys):
    tables, pooled = scanners(), pd.concat(scanners())
    page = page_of(fit(tables, **keys), tables["c"])
    expected = np.sqrt((((tables["c"].mean() - pooled.mean()) / pooled.std()) ** 2).mean())
    assert typical(page) == {"Each column": pytest.approx(expected, abs=0.04)}
    assert "8 of 8 columns are shifted" in page and "No warnings" in page


def test_a_center_like_the_others_is_told_nothing():
    table = scanners()["a"]
    assert "are shifted" not in page_of(fit([table[::2], table[1::2]]), table[::2])


def test_harmonising_shows_as_the_distance_before_and_after(harmonised):
    figures = typical(harmonised[1])
    assert figures["Before harmonising"] > 0.8 and figures["After harmonising"] < 0.1
    assert "are shifted" not in harmonised[1]


def test_the_variance_explained_is_that_of_the_pooled_features(harmonised):
    parameters, page = harmonised
    (share,) = re.findall(r"<figcaption>3 components of 8 columns: ([\d.]+)%", page)
    scores = parameters.transform(scanners()["c"])
    assert float(share) == pytest.approx(100 * scores.var().sum() / 8, abs=5)
    assert page.partition("Principal components")[2].partition("<ellipse")[0].count("h0") == 150


def test_a_wide_group_of_which_most_is_dropped_has_a_small_page():
    random = np.random.default_rng(0)
    counts = pd.DataFrame(random.poisson(random.lognormal(3, 1, 600) * random.lognormal(0, 0.3, (90, 600))))
    tables = [counts.add_prefix("region")[start::3] for start in range(3)]
    page = page_of(fit(tables, normalize="cpm", transform="log1p", top=20, components=1), tables[0])
    assert "drops 580 of its 600 columns" in page and "cortex: each of 20 columns" in page
    assert len(page) < 50_000 and len(set(re.findall(r"region\d+", page))) == 20


@pytest.mark.server
def test_in_a_browser_the_panels_fit_and_names_stay_text(harmonised, tmp_path):
    (tmp_path / "report.html").write_text(harmonised[1], "utf-8")
    with browser_page() as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("b").count() == 0 and "<b>x</b>" in page.locator(".distances").inner_text()
        for width in (1280, 830, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert all(each.bounding_box()["width"] > 200 for each in page.locator(".panels figure").all())
