import resource
from contextlib import contextmanager


@contextmanager
def limit_file_size(byte_count):
    """Fail any write that would make a file longer than `byte_count`, as a full disk does."""
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)
