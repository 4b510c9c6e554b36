"""Runs steps by themselves, on shares, without a job or a recipe."""

import numpy as np

from securefedyj_core.statistics.fit import Fit, SecureOracle, Stage
from tests.core.parties import Parties


def one_stage(*waves):
    return lambda findings: [Stage(waves)]


def summaries_of(stage, table):
    """`table` maps each series to one center's values."""
    return {
        step.name: {need: need.summariser.summarise(np.array([table[need.series]], float))[0] for need in step.needs()}
        for wave in stage.waves
        for step in wave
    }


def run_steps(stages, tables, threshold=1):
    """The coordinator's finished `Fit`, and the parties. There is one table per center."""

    def take_part(holder, me):
        fit = Fit(stages)
        oracle = SecureOracle(holder, summaries_of(fit.stage, tables[me]) if me < len(tables) else None)
        while fit.searching:
            yield from fit.iterate(oracle)
        return fit

    parties = Parties(len(tables), threshold)
    return parties.run(take_part)[-1], parties
