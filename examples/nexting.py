"""Predict every sensor of a robot at four horizons, in one pass: python nexting.py LOG

LOG has a header and a column for each sensor, separated by spaces, with the time first. The
Critterbot's wandering.crtrlog is one: it is in RLPark (github.com/rlpark/rlpark), from the RLAI lab
of the University of Alberta. Without LOG, a robot that circles a lamp is simulated.
"""

import sys

import numpy as np

import valuecast as vc
from valuecast.features import Concat, Identity, Tiles
from valuecast.learners import TrueOnlineTD

HORIZONS = np.array([1, 5, 20, 80])


def simulate_readings(step_count=20_000, sensor_count=8):
    rng = np.random.default_rng(0)
    heading = np.cumsum(rng.normal(0.03, 0.02, (step_count, 1)), axis=0)
    light = np.maximum(np.cos(heading + np.linspace(0, 2 * np.pi, sensor_count, endpoint=False)), 0)
    return light + rng.normal(0, 0.05, light.shape)


readings = np.loadtxt(sys.argv[1], skiprows=1)[1:, 1:] if sys.argv[1:] else simulate_readings()
train_row_count = len(readings) * 3 // 4
readings = readings[:, readings[:train_row_count].std(axis=0) > 0]
readings = (readings - readings[:train_row_count].mean(axis=0)) / readings[:train_row_count].std(
    axis=0
)
sensor_count = readings.shape[1]

# One prediction for each sensor and horizon. Dividing by the horizon turns its sum into a mean.
horizons = np.tile(HORIZONS, sensor_count)
rewards = np.repeat(readings[1:], len(HORIZONS), axis=1) / horizons
data = vc.Trajectories.from_episodes([readings], [rewards], [False])

tiles = [
    Tiles.from_data(readings[:train_row_count], 4, 4, columns=[j]) for j in range(sensor_count)
]
model = vc.LinearValue(Concat(Identity(), *tiles), TrueOnlineTD(), gamma=1 - 1 / horizons)
scores = model.fit(data[:train_row_count]).evaluate(data[train_row_count:])

print(f"{len(horizons)} predictions from {sensor_count} sensors, scored on the last quarter")
print("horizon  median RMSE  (in the sensor's standard deviations)")
for horizon in HORIZONS:
    print(f"{horizon:7}  {np.median(scores.rmse[horizons == horizon]):11.3f}")
