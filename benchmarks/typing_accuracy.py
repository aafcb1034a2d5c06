"""Error rates on sentences, and alarms under each preset, for everyone and for the half on whom nothing was chosen.

python benchmarks/typing_accuracy.py FOLDER_OF_TABLES [MODEL_FOLDER]
"""

import sys
from pathlib import Path

from stillyou.decision.models import Models
from stillyou.lab import recordings
from stillyou.lab.evaluation import alarms
from stillyou.lab.metrics import error_rates
from stillyou.lab.progress import untracked
from stillyou.verifiers.keys import KeysVerifier


def people(path):
    return [rows for _, rows in recordings.read([path], "keys").table.groupby("subject")]


def parts(everyone):
    return {"the others": everyone[1::2], "all": everyone}


def sentences(verifier, person):
    """TypeNet's protocol: sentences 1-5 enrol, and 11-15 are tested, by 50 keys of each at most."""
    samples = [rows.head(50)[["code", "down", "up"]].to_dict("list") for _, rows in person.groupby("session")]
    return verifier.enroll(verifier.encode(samples[:5])), verifier.encode(samples[10:])


def sentence_rates(verifier, encoded):
    trials = []
    for profile, own in encoded:
        others = [later[0] for _, later in encoded if later is not own]
        trials.append((verifier.score(profile, own), verifier.score(profile, others)))
    return {name: round(rate, 2) for name, rate in error_rates(trials).items()}


def main(folder, models):
    verifier = KeysVerifier(signal := models.current("keys"))
    aalto = people(folder / "aalto.parquet")[:1000]
    for part, encoded in parts([sentences(verifier, person) for person in aalto]).items():
        print(f"aalto, {part}:", sentence_rates(verifier, encoded))
    hidden = [sentences(verifier, person.assign(code=0)) for person in aalto[1::2]]
    print("aalto without key codes, the others:", sentence_rates(verifier, hidden), flush=True)

    for table in ("bbmas", "villani", "neuroqwerty"):
        everyone = [alarms.owner("keys", "", person, signal) for person in people(folder / f"{table}.parquet")]
        for part, owners in parts(everyone).items():
            for preset in alarms.measure("keys", [owner for owner in owners if owner], models, untracked).presets:
                print(
                    f"{table}, {part}, {preset.sensitivity}: {preset.owners} owners,",
                    f"{preset.false_alarms} false alarms ({preset.false_alarm_rate});",
                    f"keys to alarm {preset.median_delay}; missed % {preset.missed_pct}",
                    flush=True,
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Models({"keys": Path(sys.argv[2])} if sys.argv[2:] else None))
