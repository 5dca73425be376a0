"""Whether a model drifts, slows down or grows in 10⁹ steps: python -m benchmarks.endurance [STEPS]

The same five million steps of a chain that never ends are learned again and again. The
error is against the fixed point of those steps, as a share of the spread of the values.
"""

import pickle
import sys
import time

import numpy as np

import valuecast as vc
from valuecast.features import Aggregation, Concat, OneHot
from valuecast.learners import LSTD, TD, NStepTD, TrueOnlineTD

GAMMA = 0.99
FEATURES = Concat(OneHot(10), Aggregation(0, 10, 3))
MODELS = {
    "`TD(0.0001, 0.9)`": vc.LinearValue(FEATURES, TD(1e-4, 0.9), GAMMA),
    "`NStepTD()`": vc.LinearValue(FEATURES, NStepTD(), GAMMA),
    "`TrueOnlineTD()`": vc.LinearValue(FEATURES, TrueOnlineTD(), GAMMA),
    "`LSTD()`": vc.LinearValue(FEATURES, LSTD(), GAMMA),
    "A network": vc.NeuralValue(hidden=(16,), features=OneHot(10), gamma=GAMMA),
}


def main(n_steps: float = 1e9) -> None:
    chain = vc.tasks.random_chain(10)
    data = chain.sample(n_steps=5_000_000, seed=0)
    exact = vc.LinearValue(OneHot(10), LSTD(), GAMMA).fit(data).predict(chain.states)
    n_passes = int(n_steps) // len(data)
    print("| Model | Error, first tenth | Last | ns a step, first | Last | Bytes, first | Last |")
    print("|---" * 7 + "|")
    for name, model in MODELS.items():
        measurements = []
        model.replace().fit(data[:100])  # This compiles.
        for _ in range(10):
            start_time = time.process_time()
            for _ in range(n_passes // 10):
                model.partial_fit(data)
            nanoseconds = (time.process_time() - start_time) / (n_steps / 10) * 1e9
            error = np.sqrt(np.mean((model.predict(chain.states) - exact) ** 2)) / exact.std()
            measurements.append(
                (f"{error:.1g}", f"{nanoseconds:.0f}", f"{len(pickle.dumps(model)):,}")
            )
        cells = [
            cell for pair in zip(measurements[0], measurements[-1], strict=True) for cell in pair
        ]
        print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
