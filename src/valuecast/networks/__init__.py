"""Nonlinear value functions. Both kinds take their `targets` from a learner.

- A compiled perceptron: `estimate` owns its arrays, `descent` learns, and `prediction` predicts.
- A PyTorch module: `minibatches` queues transitions, and `trainer` learns from them.
"""
