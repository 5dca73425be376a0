"""The engine of sweeps and learning curves: many settings, each learning from many runs."""
