"""The speed and accuracy measurements that the manual quotes. `python -m benchmarks` times all."""
