"""Findings of every shape, from synthetic rows."""

from dataclasses import replace

import numpy as np

from valuecast.report import Findings, Input, Score, ScoredRows

UNSAFE_TEXTS = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</title></style></svg><!--",
    "{{ 7 * 7 }} $x^2$ &amp;",
    "油の温度（摂氏）",
    "\u202eדרגת חום",
    "W" * 5000,
]


def build_stream(row_count=3000, input_count=4, step=3600.0):
    """A dated signal. Input j is uniform on [−1, 1], and contributes j times its reading."""
    rng = np.random.default_rng(0)
    t = np.arange(row_count)
    returns = 200 + 50 * np.sin(t * 20 / max(row_count, 100)) + 10 * np.sin(t / 4)
    values, persistence = returns + rng.normal(0, [[3], [6]], (2, row_count))
    rows = ScoredRows(values, returns, 1.5e9 + step * t, dated=True, persistence=persistence)
    states, sample = rng.uniform(-1, 1, (row_count, input_count)), rng.permutation(row_count)[:1000]
    inputs = [
        Input(f"x{j}", x, -1, 0.9, contributions=j * x[sample]) for j, x in enumerate(states.T)
    ]
    scores = [Score("model", 3, (2.5, 3.5)), Score("persistence", 6), Score("mean", 36)]
    verdict = ["The model beats its rivals.", f"Scored {row_count:,} rows."]
    return Findings(
        "The sum of heat", verdict, scores, rows, inputs, sample, (), "heat", 0.1, "a.csv"
    )


def build_episodes(episode_count=12, length=50):
    """Countdowns, with an error of i in episode i."""
    findings = build_stream(episode_count * length)
    episodes, ages = np.divmod(np.arange(episode_count * length), length)
    returns = length - 1.0 - ages
    labels = [f"unit {i}" for i in range(episode_count)]
    rows = ScoredRows(returns + episodes, returns, ages * 1.0, False, "age", None, episodes, labels)
    return replace(findings, rows=rows, unit="rows left", scale=1.0)


def build_constant(level, row_count=100):
    flat = np.full(row_count, float(level))
    inputs = [Input("flat", flat, level, level, contributions=np.zeros(row_count))]
    rows = ScoredRows(flat, flat, np.arange(float(row_count)), persistence=flat)
    scores = [Score("model", 0.0, (0.0, 0.0)), Score("mean", 0.0)]
    return Findings(
        "The sum of flat", ["It is constant."], scores, rows, inputs, np.arange(row_count)
    )


def build_with_text(text):
    """Findings with `text` in every text field."""
    findings = build_episodes(4)
    rows = replace(findings.rows, time_name=text, episode_labels=[text] * 4)
    codes = np.arange(len(rows.values)) % 3 - 1.0
    categorical = Input(text, codes, labels=[text, text], contributions=codes[findings.sample])
    inputs = [categorical, *(replace(column, name=text) for column in findings.inputs)]
    scores = [replace(score, name=text) for score in findings.scores]
    return Findings(
        text, [text, text], scores, rows, inputs, findings.sample, [text], text, 0.5, text
    )
