"""Prints how many random clips a second a store gives, and how many plain reads of their tokens' size.

A script that uses only public names, so that it also runs on another checkout.
"""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tats.runtime.hardware import core_count
from tats.store import open_store

_READS = 4000


def rate(read: Callable[[int], object], count: int) -> float:
    def read_all(numbers: np.ndarray) -> None:
        for number in numbers.tolist():
            read(number)

    rates = []
    with ThreadPoolExecutor(core_count()) as pool:
        for seed in range(3):
            parts = np.array_split(np.random.default_rng(seed).integers(count, size=_READS), core_count())
            started = time.perf_counter()
            list(pool.map(read_all, parts))
            rates.append(_READS / (time.perf_counter() - started))
    return max(rates)


def main(folder: Path) -> None:
    store = open_store(folder)
    size = store[store.ids[0]].codes.nbytes
    shards = folder.glob("features/tokens-*/segments/*/codes/c.*")
    places = [(shard, offset) for shard in shards for offset in range(0, shard.stat().st_size - size, size)]

    def plain(number: int) -> bytes:
        with places[number][0].open("rb") as file:
            return os.pread(file.fileno(), size, places[number][1])

    print(rate(lambda number: store[store.ids[number]], len(store)), rate(plain, len(places)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
