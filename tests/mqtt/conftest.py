import pytest
import uvloop

from rigs import free_port
from rigs.mosquitto import Mosquitto
from rigs.mqtt import PASSWORDS, linked
from stillyou.service.mqtt.embedded import EmbeddedBroker


def pytest_asyncio_loop_factories():
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture
async def embedded():
    passwords = dict(PASSWORDS)
    async with EmbeddedBroker(free_port(), "stillyou", lambda logins: logins & passwords.items()) as broker:
        broker.passwords = passwords
        broker.port = broker.settings.port
        yield broker


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        broker.grant(**PASSWORDS)
        yield broker


@pytest.fixture(params=["embedded", "mosquitto"])
def broker(request, embedded):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def daemon(broker):
    async with linked(broker.settings) as link:
        yield link
