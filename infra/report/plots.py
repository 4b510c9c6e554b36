"""The geometry of one column's plots, as SVG paths in a box that the template frames and labels.

The axes span all of the center's values, sampled or not: a sample usually misses the very outlier that put the
column at the top of the page.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from securefedyj.infra.report.shapes import Moments, position
from securefedyj_core.arrays import Floats

WIDTH, HEIGHT = 240, 120
MIN_BINS, MAX_BINS = 8, 40
MIN_BAR = 1.5  # so that a lone outlier shows beside a bar of thousands
CURVE_POINTS = 49
QQ_POINTS = 80


@dataclass(frozen=True)
class Bars:
    bars: str
    normal: str  # the normal curve with the values' mean and variance
    ends: tuple[str, str]


@dataclass(frozen=True)
class QQPlot:
    dots: str
    normal: str  # the line on which normal values would lie
    x_ends: tuple[str, str]
    y_ends: tuple[str, str]


def histogram(moments: Moments, column: int, sample: Floats) -> Bars | None:
    """None for a column without two different values."""
    if not moments.variance[column] > 0:
        return None
    positions = _positions(moments, column, sample)
    bins = min(MAX_BINS, max(MIN_BINS, round(1.5 * math.sqrt(len(positions)))))
    counts = np.histogram(positions, bins, range=(0, 1))[0]
    counts[[0, -1]] = np.maximum(counts[[0, -1]], 1)  # the extremes lie there, sampled or not

    normal = _normal(moments, column)
    xs = np.unique(np.clip(normal.mean + normal.stdev * np.linspace(-4, 4, CURVE_POINTS), 0, 1))
    expected = np.array([normal.pdf(x) for x in xs]) * counts.sum() / bins
    # A curve narrower than a bin towers over the bars. Let it leave the box before it flattens them.
    scale = HEIGHT / np.clip(expected.max(), counts.max(), 2 * counts.max())
    step = WIDTH / bins
    bars = "".join(
        f"M{index * step:.1f} {HEIGHT}v-{max(MIN_BAR, count * scale):.1f}h{step - 1:.1f}V{HEIGHT}z"
        for index, count in enumerate(counts)
        if count
    )
    curve = "M" + " ".join(_points(xs, expected * scale / HEIGHT))
    return Bars(bars, curve, _ends(moments.low[column], moments.high[column]))


def qq_plot(moments: Moments, column: int, sample: Floats) -> QQPlot | None:
    """None for a column without two different values."""
    if not moments.variance[column] > 0:
        return None
    positions = np.sort(_positions(moments, column, sample))
    size, standard = len(positions), NormalDist()
    reach = -standard.inv_cdf(0.5 / moments.count[column])  # the normal quantile of the largest value
    # Ranks evenly spaced along the axis, which keeps the tails whole and thins the crowded middle.
    shares = np.array([standard.cdf(x) for x in np.linspace(-reach, reach, QQ_POINTS)])
    ranks = np.arange(size) if size <= QQ_POINTS else np.unique((shares * size).astype(int))
    quantiles = np.array([-reach, *(standard.inv_cdf((rank + 0.5) / size) for rank in ranks), reach])
    path = dots(position(quantiles, -reach, reach), np.array([0, *positions[ranks], 1]))

    normal = _normal(moments, column)
    line = "M" + " ".join(_points(np.array([0, 1]), normal.mean + normal.stdev * np.array([-reach, reach])))
    return QQPlot(path, line, (f"{-reach:.1f}", f"{reach:.1f}"), _ends(moments.low[column], moments.high[column]))


def dots(xs: Floats, ys: Floats) -> str:
    """From the unit square. A round cap turns a line of length 0 into a dot."""
    return "".join(f"M{point}h0" for point in dict.fromkeys(_points(xs, ys)))


def _positions(moments: Moments, column: int, sample: Floats) -> Floats:
    return position(sample[np.isfinite(sample)], moments.low[column], moments.high[column])


def _normal(moments: Moments, column: int) -> NormalDist:
    return NormalDist(moments.mean[column], math.sqrt(moments.variance[column]))


def _points(xs: Floats, ys: Floats) -> list[str]:
    """From the unit square to the box, whose y axis points down."""
    return [f"{x * WIDTH:.1f},{(1 - y) * HEIGHT:.1f}" for x, y in zip(xs, ys, strict=True)]


def _ends(low: float, high: float) -> tuple[str, str]:
    """Labels with three digits, and more where the ends share their first digits, as timestamps do."""
    shared = math.log10(max(abs(low), abs(high)) / 2 / (high / 2 - low / 2))
    digits = 3 + max(0, int(shared))
    return _label(low, digits), _label(high, digits)


def _label(value: float, digits: int) -> str:
    in_full = 10**digits <= abs(value) < 1e6  # 4254 reads better than 4.25e+03
    return f"{value:.0f}" if in_full else f"{value:.{digits}g}"
