"""A rounded parameter is printed with the digits that it has."""

import pytest

from securefedyj.infra.data.overview import _to_step


@pytest.mark.parametrize(
    ("number", "step", "text"),
    [
        (-9.5, 1, "-10"),
        (99.5, 2, "100"),
        (0.5, 1, "0.5"),
        (9.97, 0.125, "10"),
        (2020.25, 16, "2020"),
        (1.53, 0.03, "1.53"),
    ],
)
def test_a_number_that_rounds_up_to_a_power_of_ten_gets_no_exponent(number, step, text):
    assert _to_step(number, step) == text
