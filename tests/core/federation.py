"""Small federations in one process, with every party's insides within a test's reach."""

from functools import cached_property

import pandas as pd

from securefedyj.infra.data.passes import TableRows
from securefedyj.infra.tables import open_frame
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.simulation import Simulation
from tests import cases


def spread(columns, centers=3, how="random"):
    """One table per center, as {column: values}."""
    parts = {name: cases.split(values, centers, how) for name, values in columns.items()}
    return [{name: part[center] for name, part in parts.items()} for center in range(centers)]


def row(column):
    return {"status": column.status, "lambda": column.lambda_, "mean": column.mean, "std": column.std}


def as_rows(table):
    """From {column: values}, of any lengths, or from a DataFrame."""
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame({name: pd.Series(values, dtype=float) for name, values in table.items()})
    opened = open_frame(table)
    return TableRows(opened, opened.kinds)


class Federation(Simulation):
    def __init__(self, tables, **terms):
        self.tables = {f"c{number}": table for number, table in enumerate(tables)}
        super().__init__(self.tables, **terms)
        *self.centers, self.coordinator = self.participants

    @cached_property
    def rows(self):
        return {name: as_rows(table) for name, table in self.tables.items()}

    def fit(self, **rules):
        """The `FittedRecipe`."""
        self.begin(self.rows, Rules(**rules))
        return self.finish()

    def run(self, least_count=0):
        """Each column's `ColumnParameters`, after a fit without a recipe."""
        columns = self.fit(least_count=least_count).columns
        return {name: column.parameters for name, column in columns.items()}

    def classify(self, **rules):
        """From the end of the handshake through the first iteration, which screens the columns."""
        self.everyone(lambda party: party.declare(self.rows.get(party.name), Rules(**rules)))
        for party in self.participants:
            party.read()
        self.everyone(Participant.confirm)
        self.everyone(Participant.iterate)

    def search(self):
        while self.centers[0].searching:
            self.everyone(Participant.iterate)


def connected_sessions():
    """Those of three centers and the coordinator, after the handshake."""
    federation = Federation([{}] * 3)
    federation.everyone(Participant.connect)
    return [party.session for party in federation.participants]
