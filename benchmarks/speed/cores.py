"""Work that is shared among the cores, on two and on one."""

from benchmarks import sweeps
from benchmarks.speed import automatic, features, learning, networks, predicting


def generate_cases():
    for section in features, predicting, learning, networks, automatic, sweeps:
        yield from section.generate_parallel_cases()
