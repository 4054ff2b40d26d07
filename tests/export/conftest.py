import pytest

from tests.support import engines


@pytest.fixture(params=engines.NAMES)
def engine(request):
    with engines.connected(request.param) as connected:
        yield connected
