"""Timing and peak memory for the `speed_*` benchmarks. Each result is one row of a Markdown table."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

HEADER = "| task | MotIW | peak memory | peer | peer's time | ratio |\n|---|---|---|---|---|---|"


def fresh_seed() -> int:
    """New on every run, so that nothing is tuned to it. `MOTIW_SEED` repeats a run."""
    return int(os.environ.get("MOTIW_SEED") or time.time())


def real_data() -> Path | None:
    return Path(os.environ["MOTIW_DATA"]) if os.environ.get("MOTIW_DATA") else None


def motiw(*arguments: object) -> None:
    """Run the command line as a user would, in a new process."""
    subprocess.run([sys.executable, "-m", "motiwlib", *map(str, arguments)], check=True, capture_output=True)


def measure(call: Callable[[], object], repeat: int = 1) -> tuple[float, float]:
    """The best of `repeat` times in seconds, and the peak resident MB of this process and its children."""
    process, done, peak = psutil.Process(), threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while True:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            if done.wait(0.1):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        times = []
        for _ in range(repeat):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    finally:
        done.set()
        watcher.join()
    return min(times), peak / 1e6


def bench(
    task: str,
    ours: Callable[[], object],
    peer_name: str = "",
    peer: Callable[[], object] | None = None,
    *,
    repeat: int = 1,
    peer_share: float = 1.0,
) -> float:
    """Time `ours`, then `peer`, and print the row. Warm both up first: compiling is not being measured.

    A slow peer may do only `peer_share` of the work; its time is scaled up to the whole.
    """
    seconds, megabytes = measure(ours, repeat)
    against = "| | |"
    if peer is not None:
        peer_seconds = measure(peer)[0] / peer_share
        against = f"{peer_name} | {peer_seconds:.3g} s | {peer_seconds / seconds:.1f}x |"
    print(f"| {task} | {seconds:.3g} s | {megabytes:,.0f} MB | {against}", flush=True)
    return seconds
