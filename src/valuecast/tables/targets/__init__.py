"""What a model predicts. Each kind of target is a class that implements `protocols.Target`."""
