"""Learners: rules that turn blocks of features and rewards into weights."""

from valuecast.learners.base import Learner
from valuecast.learners.lstd import LSTD
from valuecast.learners.n_step import MonteCarlo, NStepTD
from valuecast.learners.normal_equations import NormalEquations
from valuecast.learners.step_sizes import Decay
from valuecast.learners.swift import SwiftTD
from valuecast.learners.td import TD
from valuecast.learners.true_online import TrueOnlineTD

__all__ = [
    "LSTD",
    "TD",
    "Decay",
    "Learner",
    "MonteCarlo",
    "NStepTD",
    "NormalEquations",
    "SwiftTD",
    "TrueOnlineTD",
]
