"""The MPyC baseline: the paper's algorithm in 100-bit fixed point, 40 steps, all columns at once.

It is given two things that we keep secret or pay for: the row count is public, and it finds no mean or std.
Each party is this module, run as a program: MPyC reads its addresses from the command line when it is imported.
"""

import asyncio
import functools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from securefedyj.infra.local.stack import HOST, free_port

STEPS = 40


def in_mpyc(table: pd.DataFrame) -> dict[str, Any]:
    """The mean CPU seconds and bytes sent of three MPyC processes, and the λ they found."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "table.npy"), table.to_numpy(float))
        addresses = [f"-P{HOST}:{free_port()}" for _ in range(3)]
        command = [sys.executable, "-m", __name__, str(path), *addresses, "--no-log"]
        parties = [subprocess.Popen([*command, f"-I{index}"], stdout=subprocess.PIPE) for index in range(3)]
        try:
            results = [json.loads(party.communicate(timeout=1800)[0]) for party in parties]
        finally:
            for party in parties:
                party.kill()
    return results[0] | {key: np.mean([result[key] for result in results]) for key in ("cpu", "sent")}


def shared_mean(mpc: Any, terms: Any, rows: int) -> Any:
    """Shares of the pooled mean of each column of `terms`."""
    mine = np.nan_to_num(terms.sum(axis=-2) / rows).clip(-1e14, 1e14)
    return functools.reduce(lambda a, b: a + b, mpc.input(mpc.SecFxp(100, 50).array(mine, integral=False)))


async def fit(mpc: Any, table: Any) -> dict[str, Any]:
    u = np.log1p(table[mpc.pid :: len(mpc.parties)])  # counts are not negative
    await mpc.start()
    started = time.process_time()
    phi = shared_mean(mpc, u, len(table))
    low, high = np.full((2, table.shape[1]), [[-np.inf], [np.inf]])
    lam = np.zeros(table.shape[1])
    for _ in range(STEPS):
        y = np.where(lam == 0, u, np.expm1(lam * u) / lam)
        dy = np.where(lam == 0, u**2 / 2, (u * np.exp(lam * u) - y) / lam)
        means = shared_mean(mpc, np.stack([y, dy, y * y, y * dy]), len(table))
        slope = means[3] - means[0] * means[1] - phi * (means[2] - means[0] * means[0])
        above = np.array(await mpc.output(slope < 0), bool)
        low, high = np.where(above, lam, low), np.where(above, high, lam)
        lam = np.select(
            [high == np.inf, low == -np.inf], [(2 * low).clip(min=1), (2 * high).clip(max=-1)], (low + high) / 2
        )
    sent = sum(party.protocol.nbytes_sent for party in mpc.parties if party.pid != mpc.pid)
    cpu = time.process_time() - started
    await mpc.shutdown()
    return {"cpu": cpu, "sent": sent, "lambdas": lam.tolist()}


if __name__ == "__main__":
    from mpyc.runtime import mpc

    # MPyC would listen on every interface.
    loop: Any = asyncio.BaseEventLoop
    loop.create_server = functools.partialmethod(loop.create_server, host="127.0.0.1")
    with np.errstate(all="ignore"):
        print(json.dumps(mpc.run(fit(mpc, np.load(sys.argv[1])))))
