"""Each command in pandas and scikit-learn, on a log of `x0`.

python pandas_script.py fit|predict|evaluate|inspect LOG [MODEL]
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

GAMMA = 0.9
TRUNCATED_ROW_COUNT = 44
"""Rows at the end, over 1% of whose return lies beyond the log."""


def compute_inputs(log: pd.DataFrame) -> np.ndarray:
    readings, time = log.drop(columns="time").ffill(), log["time"].dt
    averages = [readings.ewm(alpha=1 / span).mean() for span in (4, 16, 64)]
    return np.column_stack([readings, *averages, time.hour + time.minute / 60])


def compute_returns(log: pd.DataFrame) -> np.ndarray:
    future = log["x0"][:0:-1].ewm(alpha=1 - GAMMA, adjust=False).mean()[::-1]
    return future.to_numpy()[: len(log) - TRUNCATED_ROW_COUNT] / (1 - GAMMA)


def print_error(model, x: np.ndarray, y: np.ndarray) -> None:
    print(json.dumps({"rmse": float(np.sqrt(np.mean((model.predict(x) - y) ** 2)))}))


def main(command: str, path: str, model_path: str = "") -> None:
    log = pd.read_csv(path, parse_dates=["time"], engine="pyarrow").sort_values("time")
    if command == "inspect":
        print(json.dumps({"n_rows": len(log), "columns": log.describe().to_string()}))
    elif command == "fit":
        from sklearn.ensemble import HistGradientBoostingRegressor

        x, y = compute_inputs(log)[:-TRUNCATED_ROW_COUNT], compute_returns(log)
        model, split = HistGradientBoostingRegressor(random_state=0), int(0.8 * len(y))
        print_error(model.fit(x[:split], y[:split]), x[split:], y[split:])
        Path(model_path).write_bytes(pickle.dumps(model.fit(x, y)))
    else:
        model = pickle.loads(Path(model_path).read_bytes())
        if command == "evaluate":
            print_error(model, compute_inputs(log)[:-TRUNCATED_ROW_COUNT], compute_returns(log))
        else:
            values = model.predict(compute_inputs(log))
            predictions = log[["time"]].assign(value=values, average=(1 - GAMMA) * values)
            predictions.to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
