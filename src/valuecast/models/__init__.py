"""Models: a feature map, a learner and γ, put together."""
