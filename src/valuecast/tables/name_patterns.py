"""Patterns of column names that suggest a role. Each must match the whole name."""

import re
from functools import partial

_compile = partial(re.compile, flags=re.I)

TIME = _compile(r"ts?|steps?|cycles?|(.*[\W_]|local|unix|date)?time(stamp|step)?([\W_].*)?")
_CLOCK_NAMES = r"ts?|steps?|cycles?|((local|unix|date)[\W_]?)?time([\W_]?step)?|.*timestamp"
CLOCK = _compile(rf"({_CLOCK_NAMES})(\W*[(\[].*|_(m?s|sec|min|h))?")
"""The names in `TIME` that do not suggest a duration, as `Run Time` or `time_taken` do."""
ROW_NUMBER = _compile(r"index|idx|id|row([\W_]?(id|n[or]|number))?|n[or]\.?|#")
_EPISODE_NAMES = (
    "episode|ep|rollout|trajectory|run|trial|batch|unit|engine|machine|device|asset|vehicle"
)
EPISODE = _compile(rf"({_EPISODE_NAMES})([\W_]?(id|n[or]|number))?|id")
_ENTITY_NAMES = "patient|subject|person|customer|client|user|account|member|store|site|station"
ENTITY = _compile(rf"{EPISODE.pattern}|({_ENTITY_NAMES})([\W_]?(id|n[or]|number))?")
PERIOD = _compile(r"(.*[\W_])?(date|year|quarter|month|week|day|period|t?start)s?([\W_].*)?")
REWARD = _compile(r"r|rewards?")
AMOUNT = _compile(r"(.*[\W_])?(amount|revenue|spend|spent|sales|total|price|cost|value)([\W_].*)?")
VALUE = _compile(r"(.*[\W_])?(val|values?|readings?)([\W_].*)?")
_TAG_NAMES = (
    "tag|name|variable|parameter|metric|signal|sensor|channel|measure(ment)?|field|key|point"
)
TAG = _compile(rf"_?({_TAG_NAMES})([\W_]?(name|id))?")
TERMINATED = _compile(r"dones?|termin(ated|als?|ations?)")
TRUNCATED = _compile(r"truncat(ed|ions?)|timeouts?")
ENDING = _compile(rf"(is[\W_]?)?({TERMINATED.pattern}|{TRUNCATED.pattern}|last)")
FAILED = _compile(r"fail(ed|ure)?|broken|dead|died")
EVENT = _compile(r"(event|status|death|outcome)\d?")
COUNTDOWN = _compile(
    r"rul|ttf|remaining.useful.life|(time|steps|cycles).?(to|until).?(end|failure)"
)
NEXT = _compile(r"next([\W_]|obs|state).*|.*[\W_]next([\W_]*\d.*)?")
PAST = _compile(r".*(prev|lag|last|old|past|before|prior|delay|t-\d).*")
CHANGE = _compile(r".*(delta|diff|change|Δ).*|d[\W_].*")
