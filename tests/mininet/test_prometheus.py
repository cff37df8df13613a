"""A real Prometheus, with the configuration, alerts and dashboard of configs/."""

import json
import math
import re
import shutil
import subprocess
from urllib.parse import urlencode

import pytest

from checks import forget_paths, unanswered_pings
from controllers import learning_switch
from lab import fleet_file, namespaces
from lab.daemon import Daemon, http_get
from lab.netns import OWN
from lab.node import TOKEN_FILE, Fault
from lab.system import REPOSITORY, require, run, wait_for

pytestmark = pytest.mark.usefixtures("prometheus_installed")

PROMETHEUS = "127.0.0.1:9090"
SHIPPED = REPOSITORY / "configs/prometheus"
DASHBOARD = REPOSITORY / "configs/grafana/greylag.json"
RELAY_METRIC = "greylag_controller_up"


def start_prometheus(targets, *examples):
    """Its files are the shipped ones, but quicker, and with the named example lines in force."""
    folder = namespaces.SCRATCH
    text = (SHIPPED / "prometheus.yml").read_text().replace("interval: 5s", "interval: 250ms")
    text = re.sub(r"targets: .*", f"targets: {json.dumps(targets)}", text)
    text = re.sub(rf"# ( *({'|'.join(examples)}):)", r"\1", text)
    (folder / "prometheus.yml").write_text(text)
    shutil.copy(SHIPPED / "alerts.yml", folder)
    command = ["prometheus", f"--web.listen-address={PROMETHEUS}", "--log.level=warn"]
    command += [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/series"]
    subprocess.Popen(command)


def ask(path, **parameters):
    return json.loads(http_get(f"http://{PROMETHEUS}/api/v1/{path}?{urlencode(parameters)}"))[
        "data"
    ]


def await_labels(query, expected, label="instance"):
    def probe():
        found = {series["metric"][label] for series in ask("query", query=query)["result"]}
        require(found == expected, f"it holds on {found}, not on {expected}")

    wait_for(query, probe)


def await_numbers(query):
    def probe():
        numbers = [float(series["value"][1]) for series in ask("query", query=query)["result"]]
        require(numbers and all(map(math.isfinite, numbers)), f"it gives {numbers}")
        return numbers

    return wait_for(query, probe)


def make_a_station(fleet, machines):
    for node in fleet.nodes:
        node.suffer(Fault.KILL)
    for node, partner in (machines, machines[::-1]):
        station = {"partner": partner.id, "interface": "eth0", "vip": "192.0.2.100", "vrid": 51}
        fleet.tables["node"][node.id - 1]["station"] = station
        node.command += ["--state-dir", str(node.state_home)]
    fleet.write_file()
    for node in fleet.nodes:
        node.restore()


def assert_alerts_use_real_metrics():
    rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    used = set(re.findall(r"greylag_\w+", " ".join(rule["query"] for rule in rules)))
    assert used - set(ask("label/__name__/values")) == {RELAY_METRIC}


def await_data_in_every_panel():
    dashboard = json.loads(DASHBOARD.read_text())
    queries = [it["expr"] for panel in dashboard["panels"] for it in panel.get("targets", [])]
    assert len(queries) == DASHBOARD.read_text().count('"expr"') > 0
    for query in queries:
        await_numbers(query.replace("$job", "greylag").replace("$__rate_interval", "1m"))
    jobs = dashboard["templating"]["list"][1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", jobs).groups()
    await_labels(metric, {"greylag"}, label)


def assert_documented(served):
    run("promtool", "check", "metrics", stdin=served)
    page = (REPOSITORY / "docs/metrics.md").read_text()
    table = page.partition("| Metric |")[2].partition("\n\n")[0]
    documented = re.findall(r"`(\w+)", " ".join(re.findall(r"^\|([^|]*)", table, re.MULTILINE)))
    documented.remove(RELAY_METRIC.removeprefix("greylag_"))
    assert sorted(documented) == sorted(re.findall(r"# TYPE greylag_(\w+)", served))


def test_promtool_accepts_the_shipped_files():
    run("promtool", "check", "config", "--lint-fatal", SHIPPED / "prometheus.yml")
    run("promtool", "test", "rules", SHIPPED / "alerts.test.yml")

    alerts = set(re.findall(r"alert: (\w+)", (SHIPPED / "alerts.yml").read_text()))
    assert alerts == set(
        re.findall(r"- alertname: (\w+)", (SHIPPED / "alerts.test.yml").read_text())
    )
    assert alerts == set(
        re.findall(r"`(Greylag\w+)`", (REPOSITORY / "docs/metrics.md").read_text())
    )


@pytest.mark.sandboxed
@pytest.mark.usefixtures("greylag")
def test_prometheus_shows_a_failover(start_fleet):
    fleet = start_fleet()
    make_a_station(fleet, fleet.nodes[2:])
    start_prometheus([node.http for node in fleet.nodes], "authorization", "credentials_file")
    old = fleet.settle()
    await_labels("greylag_is_master == 1", {old.http})
    await_labels("count_over_time(greylag_has_master[1m]) > 1", {n.http for n in fleet.nodes})

    old.suffer(Fault.KILL)
    new = fleet.settle()
    forget_paths(fleet, fleet.net.hosts)
    assert unanswered_pings(fleet.net.hosts) == []

    await_labels("ALERTS{alertname='GreylagNodeDown'}", {old.http})
    await_labels("greylag_nodes_unreachable == 1", {node.http for node in fleet.healthy})
    for query in [
        "greylag_is_master == 1",
        "greylag_failover_seconds_count == 1",
        "histogram_quantile(0.5, greylag_failover_seconds_bucket) > 0",
        "greylag_flow_setup_seconds_count >= 12 and greylag_is_master == 1",
        "greylag_elections_total > 0 and greylag_is_master == 1",
    ]:
        await_labels(query, {new.http})
    for metric in ("greylag_packet_in_total", "greylag_switch_load"):
        per_switch = f"count by (instance) ({metric}{{dpid!='',instance='{new.http}'}} > 0) == 4"
        await_labels(per_switch, {new.http})
    await_labels("greylag_capacity > 0", {node.http for node in fleet.healthy})

    old.restore()
    fleet.settle()
    await_labels("ALERTS", set(), "alertname")
    assert_alerts_use_real_metrics()
    await_data_in_every_panel()
    # A station serves the most.
    assert_documented(fleet.nodes[-1].get("/metrics"))

    run("ovs-vsctl", "del-br", "s2")
    await_labels("{dpid!=''}", {f"{dpid:016x}" for dpid in (1, 3, 4)}, "dpid")

    for page in ("docs/metrics.md", "README.md"):
        p99 = re.search(r"```promql\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)
        assert p99, f"{page} has no query"
        (seconds,) = await_numbers(p99[1])
        assert 0 < seconds < 1


@pytest.mark.sandboxed
@pytest.mark.usefixtures("greylag", "os_ken_installed")
def test_prometheus_shows_a_dead_controller(start_relay):
    fleet = start_relay(learning_switch())
    start_prometheus([node.http for node in fleet.nodes], "authorization", "credentials_file")
    await_labels(f"{RELAY_METRIC} == 1", {node.http for node in fleet.nodes})
    node = fleet.nodes[0]
    run("promtool", "check", "metrics", stdin=node.get("/metrics"))

    node.suffer(Fault.KILL_CONTROLLER)
    await_labels("ALERTS{alertname='GreylagControllerDown'}", {node.http})
    node.restore()
    await_labels("ALERTS", set(), "alertname")


@pytest.mark.sandboxed
def test_the_example_settings_scrape_by_https(greylag):
    folder, address = namespaces.SCRATCH, "192.0.2.1"
    run("ip", "address", "add", address, "dev", "lo")
    new = ["env", "-C", folder, "openssl", "req", "-x509", "-noenc", "-newkey", "rsa:2048"]
    run(*new, "-subj", "/CN=ca", "-keyout", "ca-key.pem", "-out", "http-ca.pem")
    signed = f"""
        -subj /CN=node -keyout key.pem -out cert.pem -CA http-ca.pem -CAkey ca-key.pem
        -addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE
    """
    run(*new, *signed.split())
    fleet_file.write_new_secret(TOKEN_FILE)
    http = f"{address}:9653"
    node = {"id": 1, "openflow": "127.0.0.1:6653", "peer": "127.0.0.1:7653"}
    tables = {
        "cluster": {"token_file": TOKEN_FILE},
        "tls": {"http_certificate": "cert.pem", "http_private_key": "key.pem"},
        "node": [node | {"http": f"https://{http}"}],
    }
    fleet_file.write(folder / "fleet.toml", tables)
    Daemon(1, greylag, folder / "fleet.toml", folder, OWN, http).start()

    start_prometheus([http], "authorization", "credentials_file", "scheme", "tls_config", "ca_file")

    await_labels("greylag_is_master == 1", {http})
