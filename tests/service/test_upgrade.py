"""Profiles made with an earlier model keep guarding, and move over by themselves."""

import shutil

from sqlalchemy import select

from rigs.daemon import Daemon
from stillyou.demo.typist import Typist
from stillyou.service import views
from stillyou.service.store.schema import models
from stillyou.verifiers.model import SHIPPED, Model


def test_an_upgrade(tmp_path):
    shipped = Model.load(SHIPPED / "keys")
    earlier = Model(shipped.files | {"release.json": b"0"}, "")
    earlier.save(tmp_path / "earlier")

    def templates():
        return [t.model for t in views.show_user(daemon.operator.database, "laptop").templates if t.complete]

    def restart():
        daemon.stop()
        daemon.start()
        with daemon.operator.database.transaction() as connection:
            return set(connection.scalars(select(models.c.id)))

    with Daemon(tmp_path, models={"keys": str(tmp_path / "earlier")}) as daemon:
        laptop = daemon.device("laptop")
        laptop.send("keys", Typist(0).message(1000))
        laptop.wait("enrolled")
        del daemon.config["models"]
        daemon.write_config()
        shutil.rmtree(tmp_path / "earlier")
        assert earlier.id in restart()

        laptop.send("keys", Typist(1, 1).message(1500))
        laptop.wait("lock")
        assert (laptop.state["models"], templates()) == ([shipped.id, earlier.id], [earlier.id])
        daemon.operator.clear("laptop", learn=False)
        laptop.wait("cleared")

        laptop.send("keys", Typist(0, 1).message(1500))
        daemon.settle()
        assert (laptop.state["models"], templates()) == ([shipped.id], [shipped.id])
        assert earlier.id not in restart()
        laptop.send("keys", Typist(1, 2).message(500))
        laptop.wait("lock")
        assert laptop.types() == ["enrolled", "reauth", "lock", "cleared", "reauth", "lock"]
