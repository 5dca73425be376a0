"""The kinds of benchmark case, and how each is timed. It needs Linux, to choose cores."""

import gc
import math
import os
import re
import time
import timeit
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

Runner = Callable[[], Any]

CORES = sorted(os.sched_getaffinity(0))
HEADING = "| Workload | valuecast | Peer | Its time | Ratio | Target |\n|---|---|---|---|---|---|"


def measure_section(section: str, n_cores: int, pattern: str) -> str:
    """Libraries size their thread pools on import, so the cores are chosen before that."""
    use_cores(n_cores)
    lines = [HEADING]
    print(f"\n{section}\n{HEADING}", flush=True)
    for case in import_module(f"benchmarks.speed.{section}").generate_cases():
        if re.search(pattern, case.description):
            lines.append(f"| {' | '.join([case.description, *case.measure()])} |")
            print(lines[-1], flush=True)
    return "\n".join(lines)


def use_cores(n: int) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), CORES[-n:])


def measure_best_times(*runners: Runner, seconds: float = 0.6) -> list[float]:
    """The best time of each runner, which must have run before. They alternate, to share noise.

    A short runner is repeated, because JAX's threads keep running into the next measurement.
    """
    best, start_time, rounds = [float("inf")] * len(runners), time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start_time) < seconds or (rounds < 2 and elapsed < 5):
        rounds += 1
        for i, run in enumerate(runners):
            repeat_start = time.perf_counter()
            for _ in range(5):
                best[i] = min(best[i], timeit.timeit(run, gc.enable, number=1))
                if time.perf_counter() - repeat_start > 0.15:
                    break
    return best


def assert_close(ours: Any, theirs: Any, tolerance: float = 1e-9) -> None:
    """Two arrays must agree, in root mean square, to this fraction of their norm."""
    import numpy as np

    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    assert ours.shape == theirs.shape, f"The shapes differ: {ours.shape} and {theirs.shape}."
    distance, size = np.linalg.norm(ours - theirs), np.linalg.norm(ours)
    assert distance <= tolerance * size, (
        f"The peer computes something else: {distance / size:.2%} off."
    )


@dataclass
class Comparison:
    """valuecast against its fastest peer. `check_result` compares our result with a peer's."""

    description: str
    ours: Runner
    peers: dict[str, Runner]
    check_result: Callable[[Any, Any], None] = assert_close
    target_ratio: float = 2
    call_count: int = 1
    """How many calls a runner makes, if one is too short to time."""

    def measure(self) -> list[str]:
        result = self.ours()
        for peer in self.peers.values():
            self.check_result(result, peer())
        del result
        our_time, *peer_times = measure_best_times(self.ours, *self.peers.values())
        theirs, name = min(zip(peer_times, self.peers, strict=True))
        times = (
            format_duration(our_time / self.call_count),
            name,
            format_duration(theirs / self.call_count),
        )
        return [*times, *_format_ratio(theirs / our_time, self.target_ratio)]


@dataclass
class TimeLimit:
    """Work that has no peer, and should take at most `seconds`."""

    description: str
    run: Runner
    seconds: float
    warm: bool = True
    """Whether to run it once before the timing."""

    def measure(self) -> list[str]:
        if self.warm:
            self.run()
        seconds = (
            measure_best_times(self.run)[0] if self.warm else timeit.timeit(self.run, number=1)
        )
        text = _mark_miss(format_duration(seconds), seconds <= self.seconds)
        return [text, "", "", "", format_duration(self.seconds)]


@dataclass
class Scaling:
    """A job of size `n` and one ten times as large. `prepare(n)` gives the runner, untimed.

    `time` and `memory` are the factors that the job needs. Caches may add half as much again.
    """

    description: str
    prepare: Callable[[int], Runner]
    n: int
    time: float = 10
    memory: float = 10

    def measure(self) -> list[str]:
        runners = self.prepare(self.n), self.prepare(10 * self.n)
        for run in runners:
            run()
        small, large = measure_best_times(*runners)
        small_bytes, large_bytes = map(_measure_peak_bytes, runners)
        factors = [
            (large / small, self.time, "time"),
            (large_bytes / small_bytes, self.memory, "memory"),
        ]
        cells = [
            _mark_miss(f"{x:.1f}x {resource}", x <= 1.5 * expected)
            for x, expected, resource in factors
        ]
        target_ratio = f"{self.time:g}x, {self.memory:g}x"
        return [
            format_duration(large),
            "a tenth",
            format_duration(small),
            ", ".join(cells),
            target_ratio,
        ]


@dataclass
class ParallelSpeedup:
    """The same call with two cores and with one, which must give the very same result."""

    description: str
    run: Runner
    target_ratio: float = 1.6

    def measure(self) -> list[str]:
        from threadpoolctl import ThreadpoolController

        self.run()
        libraries = ThreadpoolController()

        def run_on_cores(n_cores: int) -> Any:
            use_cores(n_cores)
            with libraries.limit(limits=n_cores):  # Two BLAS threads would compete for one core.
                return self.run()

        assert_close(run_on_cores(1), run_on_cores(2), 0)
        one, two = measure_best_times(lambda: run_on_cores(1), lambda: run_on_cores(2), seconds=2)
        return [
            format_duration(two),
            "one core",
            format_duration(one),
            *_format_ratio(one / two, self.target_ratio),
        ]


def format_duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def _measure_peak_bytes(run: Runner) -> int:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _format_ratio(ratio: float, target_ratio: float) -> tuple[str, str]:
    """The ratio is rounded down, so that a near miss does not read as the target."""
    tenths = math.floor(10 * ratio) / 10
    text = f"{int(ratio)}" if ratio >= 10 else f"{tenths:.1f}" if tenths else f"{ratio:.1g}"
    return _mark_miss(f"{text}x", ratio >= target_ratio), f"{target_ratio:g}x"


def _mark_miss(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}**"
