import html
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from securefedyj.infra.report import plots
from securefedyj.infra.report.page import MAX_DRAWN, Report, render_report
from securefedyj.infra.report.ranking import ReportColumn
from securefedyj.infra.report.sample import MAX_CELLS, MAX_ROWS
from securefedyj.infra.report.shapes import Shapes
from tests.browser import browser_page, is_outside

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def measured(before, after=None, chunks=1):
    before = np.array(before, dtype=float)
    after = before if after is None else np.array(after, dtype=float)
    shapes = Shapes(len(before))
    for pair in zip(np.array_split(before, chunks, axis=1), np.array_split(after, chunks, axis=1), strict=True):
        shapes.add(*pair)
    return shapes


def report(shapes, names=None, statuses=None, center="zurich"):
    names = names or [f"ENSG{index:011}" for index in range(shapes.columns)]
    statuses = statuses or ["optimum"] * shapes.columns
    columns = [ReportColumn(name, -0.1234, status) for name, status in zip(names, statuses, strict=True)]
    return render_report(Report(center, columns, shapes))


def names_in_order(page):
    return [html.unescape(name) for name in re.findall(r"(?:<h3>|<tr><td>)([^<]+)", page)]


def coordinates(path):
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path), dtype=float).T


@pytest.mark.parametrize("chunks", [1, 7, 400])
def test_chunked_and_merged_moments_equal_scipys(rng, chunks):
    before = np.sort(rng.lognormal(size=(4, 600)))
    before[rng.random(before.shape) < 0.2] = np.nan
    before[0, :250] = before[1, 250:] = np.nan
    after = np.log(before)
    shapes = Shapes(4)
    for rows in (slice(250), slice(0), slice(250, None)):
        shapes.merge(pickle.loads(pickle.dumps(measured(before[:, rows], after[:, rows], chunks))))
    for moments, values in ((shapes.before, before), (shapes.after, after)):
        assert_allclose(moments.skewness, stats.skew(values, axis=1, nan_policy="omit"), rtol=1e-10)
        assert_allclose(moments.kurtosis, stats.kurtosis(values, axis=1, nan_policy="omit"), rtol=1e-10)
    assert_array_equal(np.sort(shapes.sample.layers[0]), np.sort(before))


@pytest.mark.parametrize(
    ("shift", "scale"), [(1.7e9, 1), (2.0**52, 1), (0, 1e-16), (0, 1e-300), (0, 1e150), (0, 3e307)]
)
def test_moments_do_not_depend_on_the_size_of_the_values(rng, shift, scale):
    values = np.minimum(rng.poisson(3, 500), 10) - 5
    shapes = measured([shift + scale * values], chunks=9)
    assert_allclose(shapes.after.skewness, stats.skew(values), rtol=1e-10)
    assert_allclose(shapes.after.kurtosis, stats.kurtosis(values), rtol=1e-10)
    assert not re.search(r"\b(nan|inf)\b", report(shapes))


def test_chunks_are_neither_changed_nor_kept(rng):
    values = rng.normal(size=(2, 20))
    values[0, :2] = np.nan, np.inf
    original, shapes = values.copy(), Shapes(2)
    shapes.add(values, values)
    assert_array_equal(values, original)
    values[:] = 0
    assert_array_equal(np.sort(shapes.sample.layers[1]), np.sort(original))


def test_the_sample_is_uniform_over_unequal_partitions_and_the_page_says_so():
    rows = np.arange(200_000.0)[None]
    shapes = measured(rows[:, :20_000], -rows[:, :20_000], chunks=3)
    shapes.merge(measured(rows[:, 20_000:], -rows[:, 20_000:], chunks=11))
    assert len(np.unique(shapes.sample.layers[0])) == MAX_ROWS
    assert_array_equal(shapes.sample.layers[1], -shapes.sample.layers[0])
    assert stats.kstest(shapes.sample.layers[0][0] / rows.size, "uniform").pvalue > 0.001
    assert "random sample of 10,000 of the 200,000 rows" in report(shapes)
    assert "random sample" not in report(measured(rows[:, :100]))


def test_the_least_normal_come_first_and_the_unfitted_last(rng):
    normal, skewed = rng.normal(size=500), rng.lognormal(size=500)
    columns = {
        "withheld": (skewed, skewed, "withheld"),
        "absent": (normal * np.nan, normal * np.nan, "optimum"),
        "flat": (np.full(500, 0.1), np.full(500, 0.1), "optimum"),
        "empty": (normal * np.nan, normal * np.nan, "empty"),
        "constant": (np.full(500, 0.1), np.zeros(500), "constant"),
        "normal": (skewed, normal, "optimum"),
        "uniform": (normal, rng.random(500), "limit"),
        "skewed": (normal, skewed, "optimum"),
        "overflowed": (normal, np.r_[np.inf, -np.inf, normal[2:]], "limit"),
        "collapsed": (normal, np.ones(500), "optimum"),
    }
    before, after, statuses = zip(*columns.values(), strict=True)
    shapes = measured(before, after, chunks=3)
    page = report(shapes, list(columns), statuses)
    assert names_in_order(page) == ["overflowed", "collapsed", "skewed", "uniform", "normal", *list(columns)[:5]]
    assert_allclose(shapes.after.skewness[8], stats.skew(normal[2:]))
    assert "infinite outputs, left out of the figures: 2" in page
    assert "all give the same output" in page
    assert "<td>absent<td>-0.1234<td>best fit; no values here<td>–" in page
    assert "<td>flat<td>-0.1234<td>best fit; constant here<td>–" in page
    assert "<td>withheld<td>–<td>withheld" in page


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 0), (2, 1), (2, 2)])
def test_the_smallest_tables_get_a_page(rng, shape):
    assert len(names_in_order(report(measured(rng.normal(size=shape))))) == shape[0]


def test_bars_are_in_proportion_to_the_counts():
    values = np.repeat([1.7e9, 1.7e9 + 30, 1.7e9 + 100], [10, 4, 2])
    plot = plots.histogram(measured([values]).before, 0, values)
    heights = np.array(re.findall(r"v-([\d.]+)", plot.bars), dtype=float)
    assert_allclose(heights / heights[0], [1, 0.4, 0.2], atol=0.01)
    assert [float(end) for end in plot.ends] == [1.7e9, 1.7e9 + 100]


def test_normal_values_lie_on_the_qq_line():
    values = 5 + 2 * stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    plot = plots.qq_plot(measured([values]).after, 0, values)
    xs, ys = coordinates(plot.dots)
    assert_allclose(ys, np.interp(xs, *coordinates(plot.normal)), atol=0.3)
    assert (plot.x_ends, plot.y_ends) == (("-3.3", "3.3"), ("-1.58", "11.6"))


@pytest.mark.parametrize("sampled", [0, 50])
def test_an_outlier_that_the_sample_missed_is_still_drawn(rng, sampled):
    values = np.r_[rng.random(999), 500]
    moments = measured([values]).after
    assert plots.qq_plot(moments, 0, values[:sampled]).dots.endswith(f"M{plots.WIDTH:.1f},0.0h0")
    histogram = plots.histogram(moments, 0, values[:sampled])
    assert (histogram.bars.count("z"), histogram.ends[1]) == (2, "500")


def test_twenty_thousand_columns_stay_small_and_are_all_listed(rng):
    values = rng.lognormal(size=(20_000, 160))
    after = np.log(values)
    shapes = measured(values, after, chunks=2)
    page = report(shapes)
    distances = stats.jarque_bera(after, axis=1).statistic
    assert names_in_order(page) == [f"ENSG{index:011}" for index in np.argsort(-distances)]
    assert page.count("<article>") == MAX_DRAWN
    assert len(page.encode()) < 2_000_000
    assert shapes.sample.layers[0].size <= MAX_CELLS


@pytest.mark.server
def test_in_a_browser_names_stay_text_figures_are_right_and_nothing_is_fetched(rng, tmp_path):
    names = ["<script>document.title='x'</script>", "\"><img src=x>'", "{{ 7*7 }}{% x", "x" * 2000, "血压 ضغط &amp;"]
    center = "</title><b>Zürich"
    before = np.tile(rng.lognormal(size=100), (10, 1))
    after = np.log1p(before)
    path = tmp_path / "report.html"
    path.write_text(report(measured(before, after), names * 2, ["optimum"] * 5 + ["withheld"] * 5, center), "utf-8")
    figures = [f"{figure(values[0]):.2f}" for figure in (stats.skew, stats.kurtosis) for values in (before, after)]
    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.title() == f"{center} · SecureFedYJ report"
        assert page.inner_text("h1") == center
        assert page.locator("h3").all_inner_texts() == names
        assert page.locator("details td:first-child").all_inner_texts() == names
        assert page.locator("article").first.locator("td").all_inner_texts()[1:5] == figures
        assert page.locator("details tbody tr").first.locator("td").all_inner_texts()[3:] == figures
        assert page.locator("figure > svg").count() == 3 * len(names)
        assert page.locator("script, img, b").count() == 0
        assert requests == [path.as_uri()]
        assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")
        for width in (1280, 830, 500, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("details td").last.evaluate("cell => cell.getBoundingClientRect().right") <= width


def test_the_test_browser_lets_only_files_and_this_machine_through():
    assert not is_outside("file:///report.html")
    assert not is_outside("http://127.0.0.1:4200/runs")
    assert is_outside("https://127.0.0.1.example.org/")
