"""Mutual TLS to switches, with certificates from ovs-pki."""

import socket
import ssl

import pytest

from checks import forget_paths, unanswered_pings
from lab import control, namespaces, ovs
from lab.node import Fault
from lab.system import PATIENCE, run, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]


class Pki:
    def __init__(self, name):
        self.folder = namespaces.SCRATCH / name
        self.folder.mkdir()
        command = ["env", "-C", self.folder, "ovs-pki", "--dir=pki", "--log=log", "--batch"]
        run(*command, "init")
        run(*command, "req+sign", "controller", "controller")
        run(*command, "req+sign", "switch", "switch")

    def identity(self, kind):
        return [self.folder / f"{kind}-{part}.pem" for part in ("privkey", "cert")]

    def ca(self, kind):
        return self.folder / f"pki/{kind}ca/cacert.pem"


@pytest.fixture
def start(start_fleet):
    def start(attach):
        from topologies import ring

        pki = Pki("ours")
        run("ovs-vsctl", "set-ssl", *pki.identity("switch"), pki.ca("controller"))
        key, certificate = pki.identity("controller")
        tls = {"private_key": key, "certificate": certificate, "switch_ca": pki.ca("switch")}
        return pki, start_fleet(attach, ring(3), tls=tls)

    return start


def first_bytes(node, identity):
    """What a node says to a TLS client: its HELLO, or nothing."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if identity:
        context.load_cert_chain(identity[1], identity[0])
    with socket.create_connection((node.address, control.OPENFLOW_PORT), PATIENCE) as plain:
        try:
            with context.wrap_socket(plain) as connection:
                return connection.recv(2)
        except (ssl.SSLError, ConnectionError):
            return b""


@pytest.mark.parametrize("attach", ["all", "own"], ids=["listening", "dialling"])
def test_a_failover_works_over_tls(start, attach):
    _, fleet = start(attach)
    targets = run("ovs-vsctl", "--bare", "--columns=target", "list", "Controller").split()
    assert all(target.startswith(("ssl:", "pssl:")) for target in targets)
    assert unanswered_pings(fleet.net.hosts) == []

    fleet.settle().suffer(Fault.KILL)
    fleet.settle()

    forget_paths(fleet, fleet.net.hosts)
    assert unanswered_pings(fleet.net.hosts) == []


@pytest.mark.parametrize("attach", ["all", "own"], ids=["listening", "dialling"])
def test_a_switch_with_a_certificate_from_another_ca_is_refused(start, attach):
    ours, fleet = start(attach)
    theirs, server = Pki("theirs"), ovs.Server()

    def present(pki):
        # It still trusts the nodes, so any refusal is theirs.
        server.vsctl("set-ssl", *pki.identity("switch"), ours.ca("controller"))
        for node, switch in zip(fleet.nodes, fleet.switches, strict=True):
            server.set_controllers(switch, ["tcp:127.0.0.1:1"])
            # With only the listener, it is the master's dialling that is put to the test.
            server.set_controllers(switch, fleet.targets(node)[attach == "own" :])

    master = fleet.settle()
    assert "certificate" not in master.log.read_text()
    present(theirs)
    wait_for("a refusal", lambda: "certificate" in master.log.read_text())
    wait_for("no switch", lambda: not any(node.status()["switches"] for node in fleet.nodes))

    present(ours)
    wait_for("a master again", lambda: fleet.domains(fleet.nodes))


def test_a_switch_with_no_certificate_is_refused(start):
    pki, fleet = start("all")
    node = fleet.nodes[0]

    assert first_bytes(node, pki.identity("switch")) == bytes([ovs.OPENFLOW_1_4, ovs.HELLO])
    assert first_bytes(node, None) == b""
    assert first_bytes(node, pki.identity("controller")) == b""

    def refused():
        return node.status()["counters"]["connections_refused"]

    wait_for("both to be counted", lambda: refused() >= 2)
    before = refused()
    ovs.Server().set_controllers("s2", [f"tcp:{node.address}:{control.OPENFLOW_PORT}"])
    wait_for("plain OpenFlow to be refused", lambda: refused() > before)
    wait_for("s2 to be gone", lambda: len(node.status()["switches"]) == 2)
