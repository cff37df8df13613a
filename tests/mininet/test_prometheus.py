import json
import subprocess
from urllib.parse import urlencode

import pytest

from lab.daemon import http_get
from lab.node import Fault
from lab.system import require, run, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag", "prometheus_installed")]

PROMETHEUS = "127.0.0.1:9090"


def instances(query):
    answer = json.loads(http_get(f"http://{PROMETHEUS}/api/v1/query?{urlencode({'query': query})}"))
    return {series["metric"]["instance"] for series in answer["data"]["result"]}


def await_instances(query, expected):
    def probe():
        found = instances(query)
        require(found == expected, f"it holds on {found}, not on {expected}")

    wait_for(query, probe)


def test_prometheus_shows_a_failover(start_fleet, tmp_path):
    fleet = start_fleet()
    job = {"job_name": "greylag", "static_configs": [{"targets": [n.http for n in fleet.nodes]}]}
    settings = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    command = ["prometheus", f"--web.listen-address={PROMETHEUS}", "--log.level=warn"]
    command += [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    subprocess.Popen(command)
    old = fleet.settle()
    await_instances("greylag_is_master == 1", {old.http})

    old.suffer(Fault.KILL)
    new = fleet.settle()
    assert fleet.net.pingAll() == 0

    await_instances("up == 0", {old.http})
    for query in [
        "greylag_is_master == 1",
        "greylag_failover_seconds_count == 1",
        "histogram_quantile(0.5, greylag_failover_seconds_bucket) > 0",
        "greylag_flow_setup_seconds_count >= 12 and greylag_is_master == 1",
        "greylag_elections_total > 0 and greylag_is_master == 1",
    ]:
        await_instances(query, {new.http})
    for metric in ("greylag_packet_in_total", "greylag_switch_load"):
        per_switch = f"count by (instance) ({metric}{{dpid!='',instance='{new.http}'}} > 0) == 4"
        await_instances(per_switch, {new.http})
    await_instances("greylag_capacity > 0", {node.http for node in fleet.healthy})
    run("promtool", "check", "metrics", stdin=http_get(f"http://{new.http}/metrics"))
