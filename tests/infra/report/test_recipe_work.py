"""The report of `apply`, and with it every center's: warnings first, then what the recipe did."""

import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.cli.apply import apply
from securefedyj.cli.arguments import parser
from securefedyj.cli.simulate import simulate
from securefedyj_core.errors import SecureFedYJError
from tests.browser import browser_page

RECIPE = {
    "columns": {
        "crp": {"unit": "mg/L", "missing": [-1], "valid": [0, 500], "winsorize": [0.05, 0.95], "impute": "median"},
        "ferritin": {"unit": "µg/L", "clip": 2},
        "glucose": {"unit": "mg/dL"},
        "ward": {"kind": "category", "levels": ["icu", "surgery", "medicine"], "unlisted": "missing"},
        "lactate": {"most_missing": 0.5},
    }
}


def made_up(seed, rows=400):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "crp": rng.lognormal(1.5, 1, rows).round(1),
            "ferritin": rng.lognormal(4.5, 0.9, rows).round(),
            "glucose": (60 + rng.lognormal(3.6, 0.5, rows)).round(),
            "ward": rng.choice(["icu", "surgery", "medicine"], rows),
            "lactate": np.where(np.arange(rows) < 40, rng.random(rows), np.nan),
        }
    )
    table.loc[:29, "crp"] = [-1] * 23 + [9999] * 7
    table.loc[:2, "ward"] = "day case <24 h"
    return table


def command(*words):
    return parser().parse_args(list(map(str, words)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apply")
    with pytest.warns(UserWarning, match="lactate"):
        parameters = securefedyj.simulate([made_up(1), made_up(2)], recipe=RECIPE, exact=True, policy={})
    parameters.version = "20260105T020000Z-4f1c9a07be52"
    parameters.save(folder / "params.json")
    table = made_up(0)
    table.assign(glucose=(table["glucose"] / 18.02).round(1)).to_csv(folder / "lakeside.csv", index=False)
    outputs = ["--out", folder / "out.csv", "--report", folder / "report.html"]
    apply(command("apply", folder / "params.json", folder / "lakeside.csv", *outputs, "--accept=glucose"))
    return folder


def counts(page, name):
    row = re.search(rf"<tr><th>{name}\b.*", page)[0]
    headings = re.search("<th>Steps<th>(.*)", page)[1].lower().split("<th>")
    return {key: int(cell) for key, cell in zip(headings, row.split("<td>")[2:], strict=True) if cell != "–"}


def test_the_report_counts_what_each_step_touched(folder):
    page, raw = (folder / "report.html").read_text("utf-8"), made_up(0)
    pooled = pd.concat([made_up(1)["crp"][30:], made_up(2)["crp"][30:]])
    clamped = int((~raw["crp"][30:].between(*np.quantile(pooled, [0.05, 0.95], method="inverted_cdf"))).sum())
    clipped = int((pd.read_csv(folder / "out.csv")["ferritin"].abs() == 2).sum())
    assert clamped and clipped
    assert counts(page, "crp") == {"usable": 370, "missing": 23, "invalid": 7, "imputed": 30, "clamped": clamped}
    assert counts(page, "ferritin") == {"usable": 400, "missing": 0, "clipped": clipped}
    assert counts(page, "ward") == {"usable": 397, "missing": 0, "unlisted": 3}
    assert f"icu</bdi>:<strong>{(raw['ward'] == 'icu').sum()}<" in page
    assert "day case &lt;24 h" in page
    assert re.search("lactate.*most_missing", page)


def test_the_report_names_its_origin_and_puts_warnings_first(folder):
    top = (folder / "report.html").read_text("utf-8").partition('class="notice"')[0]
    for words in (
        "Dataset lakeside.csv",
        "Version 20260105T020000Z-4f1c9a07be52",
        f"<time>{datetime.now(UTC):%Y}-",
        "18.02",
    ):
        assert words in top


def test_the_report_shows_options_as_code_and_no_backtick(folder):
    page = (folder / "report.html").read_text("utf-8")
    assert "<code>factor</code>" in page and "<code>most_missing</code>" in page and "`" not in page


def test_an_outcome_that_is_fitted_on_request_gets_no_best_fit(tmp_path):
    files = [tmp_path / f"{name}.csv" for name in "ab"]
    for file in files:
        pd.DataFrame({"outcome": np.resize([0, 1, 1], 60)}).to_csv(file, index=False)
    simulate(command("simulate", *files, "--columns=outcome", "--out", tmp_path / "out"))
    page = (tmp_path / "out/a.report.html").read_text("utf-8")
    assert "few values" in page and "best fit" not in page

    outputs = ["--out", tmp_path / "z.csv", "--report", tmp_path / "z.html"]
    apply(command("apply", tmp_path / "out/params.json", files[0], *outputs))
    assert "best fit" not in (tmp_path / "z.html").read_text("utf-8")


@pytest.mark.parametrize("report", ["lakeside.csv", "params.json", "new.csv"])
def test_a_report_replaces_no_input_and_no_output(folder, report):
    outputs = ["--out", folder / "new.csv", "--report", folder / report]
    with pytest.raises(SecureFedYJError, match="another --report"):
        apply(command("apply", folder / "params.json", folder / "lakeside.csv", *outputs))
    assert not (folder / "new.csv").exists()


@pytest.mark.server
def test_on_a_phone_no_figure_is_hidden(folder):
    is_hidden = """cell => {
        const box = cell.getBoundingClientRect();
        return box.width == 0 || box.left < 0 || box.right > innerWidth || cell.scrollWidth > cell.clientWidth + 1;
    }"""
    with browser_page(1100, 1230) as page:
        page.goto((folder / "report.html").as_uri())
        for width in (1280, 830, 390):
            page.set_viewport_size({"width": width, "height": 800})
            cells = page.locator("td:not(:empty)")
            assert cells.count() > 40
            assert cells.evaluate_all(f"cells => cells.filter({is_hidden}).map(cell => cell.textContent)") == []
        heading = page.locator(".work td").nth(3).evaluate("cell => getComputedStyle(cell, '::before').content")
        assert heading == '"Invalid"'
