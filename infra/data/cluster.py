"""The passes over a dataset, by partition, on the center's own Dask cluster.

The cluster gets the table's locations and the published parameters. It gets no key, no share and no credential.
"""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from securefedyj.infra.data.dataset import NO_RECIPE, Dataset, DatasetConfig, stamp
from securefedyj.infra.data.features import Staging
from securefedyj.infra.data.inspection import Inspection
from securefedyj.infra.data.passes import Pass, PassResult, merge_results, run_pass
from securefedyj.infra.data.raw import HasMarkers
from securefedyj.infra.data.writing import WriteOptions, Written, write_product
from securefedyj.infra.storage.folders import Store
from securefedyj.infra.tables import Source, Table
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.fitted import FittedRecipe

CONNECT_SECONDS = 20


def connect(scheduler: str) -> Any:
    try:
        from distributed import Client

        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except ImportError:
        raise InputError("center.toml names a Dask scheduler. Install SecureFedYJ with its `dask` extra.") from None
    except (OSError, ValueError) as error:
        raise InputError("its Dask scheduler does not answer. Check `dask_scheduler`.", str(error)) from None
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError("its Dask scheduler has no workers. Start some.") from None
    return client


class ClusterDataset(Dataset):
    """Too large to copy, so it is read in place, and a job fails if it is replaced meanwhile."""

    def __init__(
        self,
        scheduler: str,
        config: DatasetConfig,
        source: Store,
        spool: Path,
        interrupt: Callable[[], None],
        recipe: HasMarkers = NO_RECIPE,
    ) -> None:
        super().__init__(config, source, spool, interrupt, recipe)
        self._client = connect(scheduler)

    def close(self) -> None:
        self._client.close()

    def _run_pass(self, table: Table, work: Pass) -> PassResult:
        return merge_results(self._map(run_pass, ((part, work) for part in work.partitions(table))), work)

    def _inspect(self, inspection: Inspection) -> Inspection:
        parts = self._map(_inspect_partition, ((inspection, part) for part in self.table.partitions()))
        total = next(parts)
        for part in parts:
            total.merge(part)
        return total

    def _write(self, fitted: FittedRecipe, product: str, staging: Staging) -> Written:
        options, work = self.config.write_options, []
        for number, part in enumerate(self.table.partitions()):
            key = staging.add(f"{product}-{staging.job}-{number:06d}.{options.format}")
            work.append((part, fitted, product, options, staging.store, key))
        parts = self._map(_write_partition, work)
        total = next(parts)
        for written in parts:
            total.merge(written)
        return total

    def _pin(self) -> Sequence[Source]:
        sources = self._input.sources()
        self._stamps = list(map(stamp, sources))
        return sources

    def _map(self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """The results in order, each released as it is taken."""
        futures = deque(self._client.submit(function, *args, pure=False) for args in arguments)
        while futures:
            self._interrupt()
            try:
                result = futures[0].result(timeout=1)
            except TimeoutError:
                if not futures[0].done():
                    continue
                result = futures[0].result()
            futures.popleft().release()
            yield result
        if self._stamps != list(map(stamp, self._input.sources())):
            raise InputError("the dataset was replaced while it was being read. Run the job again.")


def _inspect_partition(inspection: Inspection, table: Table) -> Inspection:
    return deepcopy(inspection).run(table)  # tasks on one worker can share their arguments


def _write_partition(
    table: Table, fitted: FittedRecipe, product: str, options: WriteOptions, store: Store, key: str
) -> Written:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, product)
        with path.open("wb") as sink:
            written = write_product(table, fitted, product, sink, options)
        store.upload(key, path)
    return written
