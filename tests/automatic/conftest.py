import pytest

from tests.automatic.logs import create_shop_log
from valuecast.automatic import fit_automatic


@pytest.fixture(scope="session")
def shop_log():
    return create_shop_log(last_rows=[1499])


@pytest.fixture(scope="session")
def shop_model(shop_log):
    return fit_automatic(shop_log, 0.8)
