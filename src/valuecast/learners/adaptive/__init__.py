"""What `step_size="auto"` adds to a rule, beyond its step size."""
