"""A whole rollout, with the operator's commands of docs/rollout.md. The people are simulated."""

import json
import signal

from rigs import until
from rigs.company import Laptop, table
from rigs.daemon import Daemon
from rigs.web import INTRUDER
from stillyou.service import views

GROUPS = ["Finance", "Sales", "Support", "Engineering"]


def test_200_people_go_from_a_file_to_being_enforced_by_group(tmp_path):
    staff = [f"Person {n};Person.{n}@example.org;{GROUPS[n % 4]}" for n in range(200)]
    (file := tmp_path / "staff.csv").write_text("\n".join(["Display Name;Mail;Department", *staff]))
    with Daemon(tmp_path, policy={"monitor": True}) as daemon:

        def report():
            until(lambda: not daemon.metric("stillyou_unsaved"), 90)
            return json.loads(daemon.cli("report", "--people", "--json").stdout)

        letters = table(daemon.cli("user", "import", file).stdout)
        laptops = [Laptop(daemon, it["code"], f"LAPTOP-{n % 150:04X}").enrol() for n, it in enumerate(letters)]
        assert [laptop.user for laptop in laptops] == [f"person-{n}" for n in range(200)]
        swapped = [laptop.type(INTRUDER, 1000, at_once=50) for laptop in laptops[:3]]

        pilot = report()
        assert (pilot["everyone"]["coverage"]["enrolled"], pilot["everyone"]["enforced"]) == (200, 0)
        assert [it["device"] for it in pilot["incidents"]] == [laptop.name for laptop in swapped]
        assert pilot["alarms"] >= 9
        for incident in pilot["incidents"]:
            daemon.cli("device", "mark", incident["device"], incident["seq"], "intruder")

        daemon.stop()  # so that no device is in memory when the policy changes
        daemon.start()
        daemon.config["policy"]["groups"] = {"Finance": {"monitor": False}}
        daemon.write_config()
        daemon.process.send_signal(signal.SIGHUP)
        enforced = {laptop.name for laptop in laptops[::4]}
        until(lambda: {it.device for it in views.list_devices(daemon.operator.database) if it.enforce} == enforced)
        laptops[4].type(INTRUDER, 800, until="locked")
        assert laptops[5].type(INTRUDER, 800).state["state"] != "locked"

        groups = {it["group"]: (it["enforced"], it["marked_intruder"]) for it in report()["groups"]}
        assert groups == {"engineering": (0, 0), "finance": (50, 1), "sales": (0, 1), "support": (0, 1)}
