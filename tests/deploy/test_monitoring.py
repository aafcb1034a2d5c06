"""The alert rules and the dashboard, against promtool and a real daemon's metrics."""

import json
import re
import subprocess

import yaml
from prometheus_client.parser import text_string_to_metric_families

from rigs import ROOT, program
from rigs.daemon import Daemon
from stillyou.messages.events import DEVICE_EVENTS

RULES = ROOT / "deploy/prometheus/rules.yaml"
ALERTS = {rule["alert"]: rule["expr"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"].replace("$__rate_interval", "5m") for panel in PANELS for target in panel["targets"]]

# Series, as promtool writes them, for twenty minutes of a healthy fleet, and what changes in each alert's case.
HEALTHY = {
    "up{}": "1x20",
    "stillyou_broker_connected{}": "1x20",
    "stillyou_broker_dropped{}": "7x20",
    "stillyou_store_failing{}": "0x20",
    "stillyou_failures_total{}": "3x20",
    'stillyou_devices{state="trusted"}': "100x20",
    'stillyou_messages_total{kind="keys",outcome="accepted"}': "0+1000x20",
    'stillyou_messages_total{kind="keys",outcome="refused"}': "0+5x20",
    'stillyou_events_total{type="reauth"}': "0+1x20",
    'stillyou_events_total{type="silent"}': "0+1x20",
    'stillyou_events_total{type="learned"}': "0+50x20",
    'stillyou_deliveries_total{integration="a",outcome="failed"}': "0x17 1 2 2",
}
TROUBLES = {
    "StillyouDown": {"up{}": "1x9 0x10"},
    "StillyouBrokerAway": {"stillyou_broker_connected{}": "1x9 0x10"},
    "StillyouBrokerDropping": {"stillyou_broker_dropped{}": "7x15 90x4"},
    "StillyouStoreFailing": {"stillyou_store_failing{}": "0x9 1x10"},
    "StillyouOverloaded": {'stillyou_messages_total{kind="keys",outcome="shed"}': "0+50x20"},
    "StillyouRefusingInput": {'stillyou_messages_total{kind="keys",outcome="refused"}': "0+500x20"},
    "StillyouInternalErrors": {"stillyou_failures_total{}": "3x15 4x4"},
    "StillyouIntegrationFailing": {'stillyou_deliveries_total{integration="a",outcome="failed"}': "0+1x20"},
    "StillyouEventsDropped": {'stillyou_deliveries_total{integration="a",outcome="expired"}': "0x15 1x4"},
    "StillyouManyAlarms": {'stillyou_events_total{type="reauth"}': "0+5x20"},
    "StillyouManySilent": {'stillyou_events_total{type="silent"}': "0x15 40x4"},
}


def promtool(*arguments, **options):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_for_its_own_trouble_alone(tmp_path):
    def case(alert, trouble):
        series = [
            {"series": name.replace("{", '{job="stillyou",'), "values": values}
            for name, values in (HEALTHY | trouble).items()
        ]
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": series,
            "promql_expr_test": [{"expr": query, "eval_time": "20m", "exp_samples": firing}],
        }

    assert TROUBLES.keys() == ALERTS.keys()
    cases = [case(None, {}), *(case(*each) for each in TROUBLES.items())]
    (tmp_path / "cases").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "cases")


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(QUERIES)]
    (tmp_path / "rules").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules")


def test_every_metric_and_label_that_is_named_exists_and_every_metric_is_documented(tmp_path):
    with Daemon(tmp_path, integrations=[{"type": "json_lines", "file": "events"}]) as daemon:
        scrape = daemon.get("/metrics")[1]
    samples = [sample for family in text_string_to_metric_families(scrape) for sample in family.samples]
    named = re.findall(r"\b((?:stillyou|process)_\w+)(?:\{(.*?)\})?", "\n".join([*ALERTS.values(), *QUERIES]))
    assert len(named) > 20
    for name, matchers in named:
        its = [sample.labels for sample in samples if sample.name == name]
        assert its, name
        for label, values in re.findall(r'(\w+)!?=~?"(.*?)"', matchers):
            assert label == "job" or set(values.split("|")) <= {labels[label] for labels in its}, (name, label)
    counted = {sample.labels["type"] for sample in samples if sample.name == "stillyou_events_total"}
    assert counted == set(DEVICE_EVENTS)  # from zero, so that the dashboard shows the first of each
    ours = {name for name in re.findall(r"# TYPE (stillyou_\w+)", scrape) if not name.endswith("_created")}
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/monitoring.md").read_text()))
    assert (ours | ALERTS.keys()) - documented == set()
