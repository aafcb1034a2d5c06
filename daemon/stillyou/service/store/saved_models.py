"""The store keeps each model that a profile needs, so that profiles outlast an upgrade."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import delete, select

from stillyou.decision.records import UserRecord
from stillyou.service.store.database import Database
from stillyou.service.store.encoding import Damaged, unpack
from stillyou.service.store.schema import devices, models, users
from stillyou.verifiers.model import BadModel, Model

log = logging.getLogger(__name__)


def packed(database: Database, model_id: str) -> bytes | None:
    with database.transaction() as connection:
        found: bytes | None = connection.scalar(select(models.c.packed).where(models.c.id == model_id))
    return found


def load(database: Database, model_id: str) -> Model:
    if (found := packed(database, model_id)) is None:
        raise BadModel(f"the model {model_id} is not in the database {database.name}")
    return Model.unpack(found, model_id, f"the database {database.name}")


def stock(database: Database, current: Sequence[Model]) -> None:
    """Add the current models, drop those that nothing needs, and check the earlier ones that stay."""
    with database.transaction() as connection:
        held = set(connection.scalars(select(models.c.id)))
        needed = {
            model for listed in connection.scalars(select(devices.c.models).distinct()) for model in listed.split()
        }
        deviceless = select(users.c.record).where(~select(devices).where(devices.c.user == users.c.name).exists())
        for record in connection.scalars(deviceless):
            with suppress(Damaged):
                needed.update(template.model for template in unpack(record, UserRecord, "a user").bequest)
        for model in current:
            if model.id not in held:
                connection.execute(
                    database.upsert(models).on_conflict_do_nothing(), {"id": model.id, "packed": model.pack()}
                )
            held.discard(model.id)
            needed.discard(model.id)
        if unneeded := held - needed:
            connection.execute(delete(models).where(models.c.id.in_(unneeded)))
    for model_id in needed:
        try:
            load(database, model_id)
        except BadModel as error:  # it must not cost everybody else their guard
            log.error("%s; the profiles that need it cannot be judged until it is restored", error)
