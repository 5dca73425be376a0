from contextlib import contextmanager

import pytest


@contextmanager
def raises_code(error_type, code, /, **parameters):
    """Expect an error with this type and code, whose message interpolates these `parameters`."""
    with pytest.raises(error_type) as raised:
        yield raised
    error = raised.value
    assert error.code == code, error
    assert {name: error.parameters.get(name) for name in parameters} == parameters, error
