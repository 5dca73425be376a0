"""Solvers of (I − γP)x = b, whose solution is the discounted sum x = b + γPb + γ²P²b + ..."""

from valuecast.exact.solve.selection import create_solver

__all__ = ["create_solver"]
