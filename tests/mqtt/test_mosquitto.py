"""The files in deploy/mosquitto, and the accounts that the daemon keeps there."""

import asyncio
import json
import subprocess

import aiomqtt
import pytest
from msgspec.structs import replace

from rigs import free_port
from rigs.mosquitto import DEPLOY, Mosquitto
from rigs.mqtt import PASSWORDS, bare, device, eventually, header, linked, received
from stillyou.network import tls_context
from stillyou.service.mqtt import accounts
from stillyou.service.mqtt.accounts import grant, revoke
from stillyou.service.mqtt.packets import MAX_PACKET
from stillyou.service.mqtt.settings import BrokerSettings


async def admitted(broker, name, password):
    try:
        async with device(broker.port, name, password=password):
            return True
    except aiomqtt.MqttCodeError:
        return False


async def retained(broker):
    async with device(broker.port, "stillyou.daemon", password=broker.settings.login().password) as daemon:
        await daemon.subscribe("stillyou/#")
        await daemon.publish("stillyou/end", b"")
        topics = set()
        while (topic := (await received(daemon))[0]) != "stillyou/end":
            topics.add(topic)
        return topics


@pytest.mark.parametrize(("transport", "port"), [("tcp", "tls_port"), ("websockets", "websocket_port")])
async def test_devices_come_in_over_tls(mosquitto, transport, port):
    laptop = device(getattr(mosquitto, port), transport=transport, tls_context=tls_context(mosquitto.ca_file))
    async with linked(mosquitto.settings) as daemon, laptop:
        await laptop.subscribe("stillyou/laptop/out/#")
        await laptop.publish("stillyou/laptop/in/keys", b"{}", 1)
        await daemon.publish(("laptop", "event", b"lock"))
        assert (await received(laptop))[1] == b"lock"
        assert await eventually(lambda: daemon.heard) == [("laptop", "keys", b"{}")]


async def test_typing_and_passwords_stay_off_the_disk(mosquitto):
    async with linked(mosquitto.settings), device(mosquitto.port, identifier="one", clean_session=False) as laptop:
        await laptop.publish("stillyou/laptop/in/keys", b"typed secret", 1, retain=True)
    mosquitto.process.terminate()  # when a persistent broker would save
    mosquitto.process.wait()
    assert [file.name for file in mosquitto.folder.iterdir() if b"secret" in file.read_bytes()] == []


async def test_an_oversized_packet_ends_the_connection(mosquitto):
    async with bare(mosquitto.port) as (reader, writer):
        writer.write(header(0x30, MAX_PACKET + 1))
        assert await reader.read() == b""


async def test_a_device_cannot_administer(mosquitto):
    async with device(mosquitto.port) as laptop:
        await laptop.publish(accounts.CONTROL, b'{"commands": [{"command": "deleteClient", "username": "phone"}]}', 1)
    assert await admitted(mosquitto, "phone", PASSWORDS["phone"])


async def test_accounts_work_at_once_and_after_a_restart(mosquitto):
    passwords = {f"desk-{number}": f'"{number}" ü\\' for number in range(2 * accounts.BATCH + 1)}
    await asyncio.to_thread(grant, mosquitto.settings, passwords | {"laptop": "new"})
    for _ in range(2):
        assert await admitted(mosquitto, "desk-40", passwords["desk-40"])
        assert await admitted(mosquitto, "laptop", "new")
        assert not await admitted(mosquitto, "laptop", PASSWORDS["laptop"])
        mosquitto.stop()
        mosquitto.start()


async def test_someone_elses_account_is_not_replaced(mosquitto):
    command = {"command": "createClient", "username": "printer", "password": "its own"}
    async with device(mosquitto.port, "stillyou.daemon", password=mosquitto.settings.login().password) as admin:
        await admin.publish(accounts.CONTROL, json.dumps({"commands": [command]}), 1)
    others = {f"desk-{number}": "new" for number in range(accounts.BATCH)}
    with pytest.raises(ConnectionError, match="already has an account named printer"):
        await asyncio.to_thread(grant, mosquitto.settings, others | {"printer": "new"})
    assert await admitted(mosquitto, "printer", "its own")
    assert not await admitted(mosquitto, "desk-0", "new")
    await asyncio.to_thread(grant, mosquitto.settings, {"printer": "new"}, renew=True)  # as the first release made them
    assert await admitted(mosquitto, "printer", "new")


async def test_renewing_ends_the_old_connection_without_its_will(mosquitto):
    async with linked(mosquitto.settings) as daemon:
        async with bare(mosquitto.port, will=("stillyou/laptop/in/answer", "system")) as (reader, _):
            await asyncio.to_thread(grant, mosquitto.settings, {"laptop": "new"}, renew=True)
            assert await reader.read() == b""
        await daemon.ping()
        assert daemon.heard == []


async def test_revoking_disconnects_and_deletes_the_account_and_all_that_is_retained(mosquitto):
    async with linked(mosquitto.settings) as daemon:
        for name in PASSWORDS:
            await daemon.publish((name, "state", b"{}"))
        async with device(mosquitto.port) as laptop:
            await laptop.publish("stillyou/laptop/in/keys", b"typing", 1, retain=True)
        async with bare(mosquitto.port) as (reader, _):
            await asyncio.to_thread(revoke, mosquitto.settings, ["laptop", "never-added"])
            assert await reader.read() == b""
        assert not await admitted(mosquitto, "laptop", PASSWORDS["laptop"])
        assert await retained(mosquitto) == {"stillyou/phone/out/state"}
        assert "laptop" not in (mosquitto.folder / "accounts.json").read_text()


async def test_without_managed_accounts_only_the_retained_state_goes(mosquitto):
    async with linked(mosquitto.settings) as daemon:
        await daemon.publish(("laptop", "state", b"{}"))
    unmanaged = replace(mosquitto.settings, manage_accounts=False)
    await asyncio.to_thread(grant, unmanaged, {"laptop": "new"})
    await asyncio.to_thread(revoke, unmanaged, ["laptop"])
    assert await admitted(mosquitto, "laptop", PASSWORDS["laptop"])
    assert await retained(mosquitto) == set()


def test_the_embedded_broker_is_not_contacted():
    settings = BrokerSettings(port=free_port())
    assert (grant(settings, PASSWORDS), revoke(settings, ["laptop"])) == (None, None)


def test_failures_name_their_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(accounts, "REPLY_SECONDS", 0.2)
    with Mosquitto(tmp_path, anonymous=True) as broker:
        settings = replace(broker.settings, manage_accounts=True, username="admin")
        with pytest.raises(ConnectionError, match="needs the dynamic-security plugin"):
            grant(settings, PASSWORDS)
        with pytest.raises(ConnectionError, match="the daemon's own account"):
            revoke(settings, ["admin"])
    with pytest.raises(ConnectionError, match="Connect"):
        grant(settings, PASSWORDS)


def test_the_accounts_file_is_private_and_never_overwritten(mosquitto):
    files = [mosquitto.folder / "accounts.json", mosquitto.password_file]
    before = [file.read_bytes() for file in files]
    again = subprocess.run([DEPLOY / "init-accounts.sh", *files], capture_output=True, text=True)
    assert (again.returncode, "exists already" in again.stderr) == (1, True)
    assert [file.read_bytes() for file in files] == before
    assert mosquitto.password_file.stat().st_mode & 0o077 == 0
