"""Gradient-boosted regression trees, whose leaves serve as features."""
