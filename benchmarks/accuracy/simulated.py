"""Simulated logs with what the public ones lack: categories, weekly seasons, thresholds, rewards.

Each function takes a random generator and returns a table. Columns named `time`, `episode` and
`reward` have those roles.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter


def sample_ar_noise(rng: Generator, n: int, span: float) -> np.ndarray:
    """Noise of unit variance that forgets its past over about `span` rows."""
    retention = 1 - 1 / span
    return lfilter([np.sqrt(1 - retention**2)], [1, -retention], rng.normal(size=n))


def create_calendar(n: int, step: str) -> tuple[pd.DatetimeIndex, np.ndarray, np.ndarray]:
    """Times, their hour of the day, and whether they fall from Monday to Friday."""
    time = pd.date_range("2021-03-01", periods=n, freq=step)
    return time, (time.hour + time.minute / 60).to_numpy(), time.dayofweek < 5


def compute_gaussian(hour: np.ndarray, centre: float, width: float) -> np.ndarray:
    return np.exp(-(((hour - centre) / width) ** 2))


def simulate_traffic(rng: Generator, n: int = 16_000) -> pd.DataFrame:
    """Rush hours on working days, fewer cars in snow, slow growth, and hours that went unlogged."""
    time, hour, weekday = create_calendar(n, "h")
    holiday = np.repeat(rng.random(n // 24 + 1) < 0.03, 24)[:n]
    temperature = 8 + 12 * np.sin(np.arange(n) / 1394) + 5 * compute_gaussian(hour, 15, 5)
    temperature += 4 * sample_ar_noise(rng, n, 60)
    wet = sample_ar_noise(rng, n, 12)
    weather = np.select(
        [wet < 0, wet < 0.9, temperature > 1], ["clear", "cloud", "rain"], default="snow"
    )
    commuting = (
        4 * compute_gaussian(hour, 7.5, 1.5)
        + 4 * compute_gaussian(hour, 17, 2)
        + 3 * compute_gaussian(hour, 12.5, 4)
    )
    cars = 400 + 1000 * np.where(weekday & ~holiday, commuting, 3.5 * compute_gaussian(hour, 14, 5))
    cars *= np.select([weather == "snow", weather == "rain"], [0.6, 0.9], default=1.0)
    cars *= np.exp(
        0.08 * sample_ar_noise(rng, n, 6) + 0.05 * rng.normal(size=n) + np.arange(n) / 8e4
    )
    columns = {"holiday": np.where(holiday, "yes", "no"), "weather": weather, "cars": cars}
    log = pd.DataFrame({"time": time, "temperature": temperature, **columns})
    return log[sample_ar_noise(rng, n, 10) < 2].reset_index(drop=True)


def simulate_office(rng: Generator, n: int = 12_000) -> pd.DataFrame:
    """People come and go in working hours; a fan starts at one CO2 level and stops at another."""
    time, hour, weekday = create_calendar(n, "10min")
    working = weekday & (hour >= 8) & (hour < 18)
    people, co2, fan = np.zeros(n), np.full(n, 420.0), np.zeros(n)
    for t in range(1, n):
        stay = rng.binomial(int(people[t - 1]), 0.95 if working[t] else 0.6)
        people[t] = stay + rng.poisson(0.15 if working[t] else 0.002)
        fan[t] = co2[t - 1] > (600 if fan[t - 1] else 1000)
        co2[t] = co2[t - 1] + 18 * people[t] - (0.02 + 0.2 * fan[t]) * (co2[t - 1] - 420)
    light = 400 * (people > 0) + 150 * compute_gaussian(hour, 13, 4) * np.exp(
        0.4 * sample_ar_noise(rng, n, 50)
    )
    columns = {"co2": co2 + 8 * rng.normal(size=n), "light": light, "occupied": 1.0 * (people > 0)}
    return pd.DataFrame({"time": time, "temperature": 21 + sample_ar_noise(rng, n, 300), **columns})


def simulate_smog(rng: Generator, n: int = 15_000) -> pd.DataFrame:
    """Dust builds up in still, damp air, and a strong wind from the north clears it."""
    time, hour, _ = create_calendar(n, "h")
    north, east, damp = (
        sample_ar_noise(rng, n, 25),
        sample_ar_noise(rng, n, 15),
        sample_ar_noise(rng, n, 70),
    )
    speed = 3 * np.hypot(north, east)
    wind = np.where(abs(north) > abs(east), np.where(north > 0, "N", "S"), "EW")
    retention = np.where((wind == "N") & (speed > 3), 0.7, np.where(speed < 2, 0.995, 0.96))
    added = (2 + 4 * (damp > 0.5) + 3 * compute_gaussian(hour, 20, 3)) * rng.lognormal(0, 0.6, n)
    dust = np.zeros(n)
    for t in range(1, n):
        dust[t] = retention[t] * dust[t - 1] + added[t]
    dust[sample_ar_noise(rng, n, 20) > 1.9] = np.nan
    columns = {"wind": wind, "speed": speed, "humidity": 60 + 12 * damp, "dust": dust}
    return pd.DataFrame(
        {"time": time, "pressure": 1010 + 6 * sample_ar_noise(rng, n, 90), **columns}
    )


def simulate_press(rng: Generator, n: int = 10_000) -> pd.DataFrame:
    """A machine with a cycle of 37 rows and no clock, whose sensors drift and sometimes spike."""
    load = 1 + 0.3 * sample_ar_noise(rng, n, 400)
    stroke = rng.gamma(1.0, size=37)[np.arange(n) % 37]
    force = load * stroke + 0.3 * sample_ar_noise(rng, n, 3) + np.arange(n) / 5000
    sensors = {f"sensor{i}": sample_ar_noise(rng, n, 5 * 2**i) + (i % 2) * load for i in range(8)}
    spikes = 300 * (rng.random(n) < 0.001)
    return pd.DataFrame({"force": force, "load": load + spikes, **sensors})


def simulate_pendulum(rng: Generator, episodes: int = 200) -> pd.DataFrame:
    """A noisy policy swings a pendulum up. It pays for each step, and ends at the top."""
    rows = []
    for episode in range(episodes):
        angle, speed = rng.uniform(-2, 2), rng.normal()
        while abs(angle) < 3:
            torque = np.sign(speed) if rng.random() < 0.7 else rng.choice([-1.0, 1.0])
            rows.append((episode, angle, speed, torque, -1 - 0.1 * speed**2))
            speed += 0.1 * (torque - 5 * np.sin(angle))
            angle += 0.1 * speed
    return pd.DataFrame(rows, columns=["episode", "angle", "speed", "torque", "reward"])


def simulate_customers(rng: Generator, episodes: int = 1200) -> pd.DataFrame:
    """Monthly payments until a customer leaves, which turns on plan, use and complaints."""
    rows = []
    for episode in range(episodes):
        plan, price = [("basic", 10), ("plus", 25), ("team", 60)][rng.integers(3)]
        region, use, complaints = f"r{rng.integers(12)}", rng.normal(), 0
        for month in range(200):
            use = 0.95 * use + 0.3 * rng.normal()
            complaints += rng.random() < 0.08
            rows.append((episode, plan, region, month, use, complaints, price + 8 * (use > 1)))
            unhappy = (plan == "team" and use < 0) or complaints > 2
            if rng.random() < (0.3 if unhappy else 0.04):
                break
    names = ["episode", "plan", "region", "month", "use", "complaints", "reward"]
    return pd.DataFrame(rows, columns=names)


def simulate_pumps(rng: Generator, episodes: int = 80) -> pd.DataFrame:
    """Pumps run until they wear out. Their duty moves the sensors far more than wear does."""
    offsets, gains = 5 * rng.normal(size=(4, 6)), rng.normal(size=(4, 6))
    logs = []
    for episode in range(episodes):
        duty = rng.integers(4, size=600)
        wear = np.cumsum(rng.gamma(2, rng.uniform(0.001, 0.003), 600) * (1 + (duty == 3)))
        duty, wear = duty[wear < 1], wear[wear < 1, None]
        sensors = offsets[duty] + gains[duty] * wear**2 + 0.2 * rng.normal(size=(len(duty), 6))
        log = pd.DataFrame(sensors).add_prefix("sensor")
        logs.append(log.assign(episode=episode, duty=np.array(list("ABCD"))[duty]))
    return pd.concat(logs, ignore_index=True)
