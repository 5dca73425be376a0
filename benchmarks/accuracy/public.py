"""Cases from public logs. docs/accuracy.md says where to get each file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import CensoredData, ecdf

from benchmarks.accuracy.cases import (
    Case,
    censor_training_episodes,
    create_episodic_case,
    generate_signal_cases,
    mark_terminations,
    mask_every_fourth_episode,
)

FOLLOW_UP_YEARS = 10


def generate_public_cases(directory: Path) -> Iterator[Case]:
    yield from generate_seasonal_cases(directory)
    yield from generate_robot_cases(directory)
    yield from generate_panel_cases(directory)
    yield from generate_engine_cases(directory, "Engines FD001")
    engines = pd.read_csv(directory / "cmapss/train_FD002.tar.gz").dropna(axis=1, how="all")
    engines = engines.drop(columns="RUL").rename(columns={"machine_number": "episode"})
    yield create_episodic_case("Engines FD002, six regimes", engines.query("episode <= 120"), 0.99)
    yield create_survival_case(directory)


def generate_censored_cases(directory: Path) -> Iterator[Case]:
    cases = generate_engine_cases(directory, "Engines FD001, a fifth failed")
    return map(censor_training_episodes, cases)


def generate_seasonal_cases(directory: Path) -> Iterator[Case]:
    for name, load in {"ETTh1": ("HUFL", 0.9), "ETTh2": ("MUFL", 0.95)}.items():
        log = pd.read_csv(directory / f"ett/{name}.csv")
        log["time"] = pd.to_datetime(log.pop("date"))
        yield from generate_signal_cases(name, log, ("OT", 0.9), ("OT", 0.99), load)

    path = directory / "airquality/AirQualityUCI.csv"
    air = pd.read_csv(path, sep=";", decimal=",", usecols=range(15))
    air = air.dropna(subset="Date").drop(columns="NMHC(GT)")
    time = pd.to_datetime(air.pop("Date") + " " + air.pop("Time"), format="%d/%m/%Y %H.%M.%S")
    air = air.mask(air == -200).assign(time=time)
    yield from generate_signal_cases(
        "Air", air, ("C6H6(GT)", 0.9), ("PT08.S1(CO)", 0.8), ("RH", 0.95)
    )

    bikes = pd.read_csv(directory / "bike/bike_sharing_dataset_clean.csv")
    bikes["time"] = pd.to_datetime(bikes.pop("date_time"))
    bikes = bikes.drop(columns=["hour", "weekday", "month"])  # They repeat the time.
    yield from generate_signal_cases("Bicycles", bikes, ("users", 0.8), ("users", 0.97))

    taxis = pd.read_csv(directory / "taxi/nyc_taxi.csv")
    taxis = pd.DataFrame({"time": pd.to_datetime(taxis["timestamp"]), "passengers": taxis["value"]})
    yield from generate_signal_cases("Taxis", taxis, ("passengers", 0.9))

    # A typical year joins months from different years, so its own dates are not consecutive.
    solar = pd.read_csv(directory / "solar/test_psm3_tmy-2017.csv")
    time = pd.date_range("2017-01-01 00:30", periods=len(solar), freq="h")
    yield from generate_signal_cases("Solar", solar.iloc[:, 6:].assign(time=time), ("GHI", 0.9))


def generate_robot_cases(directory: Path) -> Iterator[Case]:
    # The first row was logged before the sensors had been read.
    robot = pd.read_csv(directory / "critterbot/wandering.crtrlog", sep=r"\s+", skiprows=[1])
    gammas = {"Light3": 0.95, "IRDistance0": 0.95, "MotorCurrent0": 0.9}
    gammas |= {"MagX": 0.9875, "Light0": 0.9875, "AccelX": 0.8}
    return generate_signal_cases("Robot", robot.drop(columns="LocalTime"), *gammas.items())


def generate_engine_cases(directory: Path, name: str) -> Iterator[Case]:
    names = ["episode", "cycle", "op1", "op2", "op3", *(f"s{k + 1}" for k in range(21))]
    engines = pd.read_csv(directory / "cmapss/train_FD001.txt", sep=r"\s+", names=names)
    yield create_episodic_case(name, engines, 0.99)
    yield create_episodic_case(f"{name}, capped at 125", engines, 1.0, cap=125)


def generate_panel_cases(directory: Path) -> Iterator[Case]:
    counties = pd.read_csv(directory / "chickenpox/hungary_chickenpox.csv")
    counties["time"] = pd.to_datetime(counties.pop("Date"), format="%d/%m/%Y")
    counties = counties.melt("time", var_name="episode", value_name="cases")
    yield from generate_signal_cases("Chickenpox", counties, ("cases", 0.7), ("cases", 0.9))

    names, amounts = ["episode", "index", "date", "cds", "dollars"], ["cds", "dollars"]
    orders = pd.read_csv(directory / "cdnow/CDNOW_sample.txt", sep=r"\s+", names=names)
    dates = pd.to_datetime(orders["date"], format="%Y%m%d")
    orders["day"] = (dates - dates.min()).dt.days
    orders["month"] = 12 * (dates.dt.year - dates.min().year) + dates.dt.month
    days = orders.groupby(["episode", "day"], as_index=False)[amounts].sum()
    days["reward"] = days.groupby("episode")["dollars"].shift(-1).fillna(0)
    yield create_episodic_case("CDNOW: remaining spend", days, 1.0)

    months = orders.groupby(["episode", "month"])[amounts].sum().unstack(fill_value=0).stack()
    months = months[months.groupby("episode")["cds"].cummax() > 0].reset_index()
    test_mask = mask_every_fourth_episode(months)
    yield from generate_signal_cases(
        "CDNOW by month", months, ("dollars", 0.6), test_mask=test_mask
    )

    league = pd.concat(map(load_season, sorted(directory.glob("league/*/eng.1.csv"))))
    test_mask = (league.pop("season") >= 2014).to_numpy()
    yield create_episodic_case("League: remaining points", league, 1.0, test_mask=test_mask)


def load_season(path: Path) -> pd.DataFrame:
    """A row for each team and match, with its totals before the match, and its points as reward."""
    matches, season = pd.read_csv(path), int(path.parent.name)
    dates = pd.to_datetime(matches["Date"], format="%b %d %Y", exact=False)
    goals = matches["FT"].str.extract(r"(\d+)\D+(\d+)").to_numpy(int)
    columns = {
        "team": matches[["Team 1", "Team 2"]].to_numpy().ravel(),
        "date": dates.to_numpy().repeat(2),
        "home": np.tile([1, 0], len(matches)),
        "scored": goals.ravel(),
        "conceded": goals[:, ::-1].ravel(),
    }
    rows = pd.DataFrame(columns).sort_values(["team", "date"]).drop(columns="date")
    points = np.sign(rows["scored"] - rows["conceded"]).map({-1: 0, 0: 1, 1: 3})
    rows = rows.assign(played=1, points=points, reward=points, season=season)
    totals = ["played", "points", "scored", "conceded"]
    rows[totals] = rows.groupby("team")[totals].cumsum() - rows[totals]
    return rows.assign(episode=f"{season} " + rows["team"])


def create_survival_case(directory: Path) -> Case:
    """At each visit, the years until death or transplant, within `FOLLOW_UP_YEARS` of enrolment.

    A row with a known outcome is weighted by the inverse probability that it escaped censoring.
    """
    visits = pd.read_csv(directory / "pbc/pbc2.csv").rename(columns={"id": "episode"})
    visits = visits[visits["year"] < FOLLOW_UP_YEARS]
    stops = visits["years"].clip(upper=FOLLOW_UP_YEARS)
    is_known = ((visits["status"] != "alive") | (stops == FOLLOW_UP_YEARS)).to_numpy()
    rewards = visits.groupby("episode")["year"].shift(-1).fillna(stops) - visits["year"]
    log = visits.drop(columns=["sno.", "years", "status", "status2"]).assign(reward=rewards)
    case = mark_terminations(create_episodic_case("PBC: remaining years", log, 1.0), is_known)

    is_first = ~visits["episode"].duplicated().to_numpy()
    censoring = ecdf(CensoredData.right_censored(stops[is_first], is_known[is_first])).sf
    return replace(case, weights=censoring.evaluate(visits["year"]) / censoring.evaluate(stops))
