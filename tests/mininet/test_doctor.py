"""`greylag doctor` on the README's fleet of three, each node with a bridge."""

import json
import os
import subprocess

import pytest

from lab import namespaces, ovs
from lab.daemon import Daemon, http_get
from lab.fleet_file import write_new_secret
from lab.netns import OWN
from lab.node import TOKEN_FILE
from lab.system import require, run, wait_for

pytestmark = pytest.mark.sandboxed

FILE = namespaces.SCRATCH / "fleet.toml"
KEY_FILE = FILE.with_name("cluster.key")
CONTROLLERS = [f"tcp:127.0.0.1:670{number}" for number in (1, 2, 3)]

SWITCH_MISTAKES = [
    ("protocol", "set Bridge br2 protocols=OpenFlow10"),
    ("fail-mode", "set-fail-mode br2 standalone"),
    ("fail-mode", "del-fail-mode br2"),
    ("in-band", "remove Bridge br2 other_config disable-in-band"),
    ("vlan", "set Port br2 tag=10"),
    ("controller", "del-controller br2"),
    ("controller", f"set-controller br2 {CONTROLLERS[0]} {CONTROLLERS[1]}"),
    ("dpid", "set Bridge br2 other_config:datapath-id=0000000000000001"),
]


class Site:
    def __init__(self, greylag):
        # The fixes name the program as a user would.
        (FILE.parent / "greylag").symlink_to(greylag)
        os.environ["PATH"] = f"{FILE.parent}:{os.environ['PATH']}"
        write_new_secret(KEY_FILE)
        FILE.write_text(run(greylag, "init", "--nodes", "3").replace("# key_file", "key_file"))
        self.nodes = [
            Daemon(n, greylag, FILE, FILE.parent, OWN, f"127.0.0.1:970{n}") for n in (1, 2, 3)
        ]
        for node in self.nodes:
            node.start()
            wait_for(f"{node} to start", node.status)
        for node in self.nodes:
            bridge = f"br{node.id}"
            command = f"""
                add-br {bridge} -- set Bridge {bridge} datapath_type=netdev fail_mode=secure
                    other_config:disable-in-band=true other_config:datapath-id={node.id:016x}
            """
            run("ovs-vsctl", *command.split())
            ovs.Server().set_controllers(bridge, CONTROLLERS)
        self.await_health()

    def restart(self, node, file):
        node.process.kill()
        node.process.wait()
        node.command[node.command.index("--config") + 1] = str(file)
        node.start()

    def findings(self):
        command = ["greylag", "doctor", "--config", FILE, "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        findings = json.loads(done.stdout)
        assert done.returncode == (1 if findings else 0), done.stderr
        return findings

    def await_finding(self, check):
        def probe():
            findings = self.findings()
            require({it["check"] for it in findings} == {check}, f"it finds {findings}")
            return findings

        return wait_for(f"the doctor to find only {check}", probe)

    def apply(self, findings):
        printed = subprocess.run(["greylag", "doctor", "--config", FILE], capture_output=True)
        for finding in findings:
            assert finding["fix"].encode() in printed.stdout
            # It is not awaited, since one that starts a node runs for as long as the node.
            subprocess.Popen(finding["fix"], shell=True)

    def await_health(self):
        """By the word of the fleet itself, as well as the doctor's."""

        def probe():
            # The doctor's fix may have started a process that the test does not hold.
            for node in self.nodes:
                status = json.loads(http_get(f"http://{node.http}/api/v1/status"))
                dpids = sorted(int(switch["dpid"], 16) for switch in status["switches"])
                require(dpids == status["members"] == [1, 2, 3], f"{node} has {status}")
            findings = self.findings()
            require(not findings, f"it finds {findings}")

        wait_for("a healthy fleet", probe)


def test_it_finds_and_mends_each_mistake_on_a_switch(greylag):
    site = Site(greylag)

    for check, mistake in SWITCH_MISTAKES:
        run("ovs-vsctl", *mistake.split())
        site.apply(site.await_finding(check))
        site.await_health()

    assert run("ovs-vsctl", "get-fail-mode", "br2") == "secure\n"
    assert run("ovs-vsctl", "get", "Bridge", "br2", "other_config:disable-in-band") == '"true"\n'


def test_it_finds_and_mends_a_missing_listener(greylag, start_fleet):
    fleet = start_fleet("own")
    master = fleet.settle()
    owner = next(node for node in fleet.nodes if node is not master)
    command = [greylag, "doctor", "--json", "--http", master.http, "--token-file", TOKEN_FILE]
    assert json.loads(run(*command)) == []

    ovs.Server().set_controllers(f"s{owner.id}", fleet.targets(owner)[:1])
    (finding,) = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert finding["check"] == "controller"
    run("sh", "-c", finding["fix"])

    assert set(run("ovs-vsctl", "get-controller", f"s{owner.id}").split()) == {
        *fleet.targets(owner)
    }
    fleet.settle()


@pytest.mark.parametrize("odd_one", [1, 3], ids=["the-node-asked", "another"])
def test_it_finds_and_mends_a_wrong_key(greylag, tmp_path, odd_one):
    site, key = Site(greylag), KEY_FILE.read_text()
    (tmp_path / FILE.name).write_text(FILE.read_text())
    write_new_secret(tmp_path / KEY_FILE.name)
    site.restart(site.nodes[odd_one - 1], tmp_path / FILE.name)

    site.apply(site.await_finding("key"))

    site.await_health()
    assert KEY_FILE.read_text() == (tmp_path / KEY_FILE.name).read_text() == key


@pytest.mark.parametrize("check", ["peer", "node"])
def test_it_finds_and_starts_nodes_that_are_down(greylag, check):
    site = Site(greylag)
    for node in site.nodes if check == "node" else site.nodes[2:]:
        node.process.kill()
        node.process.wait()

    site.apply(site.await_finding(check))
    if check == "node":
        site.apply(site.await_finding("peer"))

    site.await_health()
