import pytest

from effects.server.demo.client import SHOP_URL
from effects.server.demo.shop import Shop
from tests.access import tools
from tests.access.office import Office
from tests.support.inbox import Inbox


@pytest.fixture(autouse=True)
def quick_hashes(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture(scope="module")
def office(start_module_stack):
    with Shop() as shop, Inbox() as inbox, pytest.MonkeyPatch.context() as patch:
        patch.setenv(SHOP_URL, shop.url)
        settings = {"QUIESCE_LOG_LEVEL": "DEBUG", "QUIESCE_LOG_FORMAT": "json"}
        yield Office(start_module_stack(tools.__name__, heartbeat=60, env=settings), shop, inbox)
