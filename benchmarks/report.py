"""CPU seconds of `user import`, `report` and the hourly walk, for many people: python benchmarks/report.py [PEOPLE]"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stillyou.decision import alarms
from stillyou.service import config, sweep
from stillyou.service.operator import Operator
from stillyou.service.store import history

WORKING_DAYS = [day for day in range(28) if day % 7 < 5]
INCIDENTS = 0.5  # for each person, in all that time


def timed(label, *arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "stillyou", *map(str, arguments)], check=True, capture_output=True)
    print(f"{label}: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.1f} s", flush=True)


def pilot(operator, users):
    """Each user gets a device with four weeks of counts, and some get an alarm."""
    now, chance = operator.now(), random.Random(0)
    for start in range(0, len(users), 1000):
        work = operator.unit_of_work()
        work._read({}, *(batch := users[start : start + 1000]))
        work.register({work.core.add_device(f"pc-{user}", user=user, kind="agent"): user for user in batch})
        work = operator.unit_of_work()
        work._read(dict.fromkeys(f"pc-{user}" for user in batch))
        for device in work.core.devices.values():
            if chance.random() < INCIDENTS:
                device.tally[alarms.incidents_at("balanced")] += 1
                for event, reason in ("reauth", "typing_mismatch"), ("lock", "no_answer"), ("cleared", "not_enforced"):
                    device.emit(event, now, reason, "")
        work.commit()
        with operator.database.transaction() as connection:
            for day in WORKING_DAYS:
                tallies = {name: {"keys": chance.randrange(9000), "pointer": 500} for name in work.core.devices}
                history.count(operator.database, connection, tallies, now - day * history.DAY)


def main(people, folder):
    users = [f"person-{number:06}" for number in range(people)]
    rows = [f"{user},{user}@example.org,team {number % 20}" for number, user in enumerate(users)]
    (file := folder / "staff.csv").write_text("\n".join(["name,email,group", *rows]))
    timed("user import", "user", "import", file, "--state-dir", folder)
    pilot(operator := Operator(config.Config(state_dir=folder)), users)
    timed("report", "report", "--state-dir", folder)
    timed("report --people --json", "report", "--people", "--json", "--state-dir", folder)
    before = time.process_time()
    list(sweep.steps(operator, missing=True))
    print(f"the hourly walk: {time.process_time() - before:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(scratch))
