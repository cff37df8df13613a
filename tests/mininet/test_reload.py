"""A fleet's file changes under traffic, both of a running flow and of new ones."""

import contextlib
import signal

import pytest

from checks import await_new_flows, lossless_traffic
from lab import fleet_file, ovs
from lab.node import Fault, Node
from lab.system import PATIENCE, LabError, require, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]


@contextlib.contextmanager
def undisturbed(fleet):
    """Whatever happens within may lose no packet, clear no flow and move no master."""
    master, generations = fleet.settle(), fleet.generations()
    with lossless_traffic(fleet, "h2", "h4") as traffic:
        yield master
        # An election that a reload set off could come as late as the peers' next hellos.
        await_new_flows(traffic, seconds=1.5)

    (pair,) = traffic.pairs
    assert sorted(pair.sent_at.keys() - pair.new.arrivals.keys()) == []
    assert (fleet.settle(), fleet.generations()) == (master, generations)


def await_everywhere(nodes, field, expected):
    def probe():
        found = {node: node.status()[field] for node in nodes}
        require(all(it == expected for it in found.values()), f"they have {found}")

    wait_for(f"{field} to be {expected}", probe)


@pytest.mark.parametrize("by", ["signal", "command"])
def test_a_node_is_added_and_another_removed(greylag, start_fleet, by):
    from lab.fleet import FILE

    def reload():
        fleet.write_file()
        if by == "command":
            master.cli("reload")
        else:
            for node in fleet.nodes:
                node.process.send_signal(signal.SIGHUP)

    fleet = start_fleet()
    with undisturbed(fleet) as master:
        newcomer = Node(5, greylag, FILE, FILE.parent)
        fleet.tables["node"].append(fleet.entry(newcomer))
        reload()
        newcomer.start()
        fleet.nodes.append(newcomer)
        await_everywhere(fleet.nodes, "members", [1, 2, 3, 4, 5])
        for switch in fleet.switches:
            ovs.Server().add_controller(switch, fleet.targets(newcomer)[-1])
        fleet.settle()

        leaver = next(node for node in fleet.nodes if node is not master)
        fleet.nodes.remove(leaver)
        fleet.tables["node"] = [it for it in fleet.tables["node"] if it["id"] != leaver.id]
        leaver.process.terminate()
        assert leaver.process.wait(PATIENCE) == 0
        unreachable = "greylag_nodes_unreachable {}\n".format
        wait_for("it to be missed", lambda: unreachable(1) in master.get("/metrics"))
        reload()
        await_everywhere(fleet.nodes, "members", [node.id for node in fleet.nodes])
        for node in fleet.nodes:
            wait_for("it to be forgotten", lambda node=node: unreachable(0) in node.get("/metrics"))


def test_the_key_is_rotated_one_node_at_a_time(start_fleet):
    from lab.fleet import KEY_FILE

    fleet = start_fleet()
    with undisturbed(fleet) as master:
        fleet_file.write_new_secret(KEY_FILE)
        for done, node in enumerate(fleet.nodes, start=1):
            node.cli("reload", "--only")
            await_everywhere(fleet.nodes[:done], "key_awaited", [n.id for n in fleet.nodes[done:]])

        # A node that starts now knows only the new key.
        follower = next(node for node in fleet.nodes if node is not master)
        follower.suffer(Fault.STOP)
        follower.restore()
        assert fleet.settle() is master

    for node in fleet.nodes:
        assert KEY_FILE.read_text() not in node.log.read_text() + node.get("/api/v1/config")


def test_a_bad_file_leaves_the_old_one_in_force(start_fleet):
    fleet = start_fleet()
    with undisturbed(fleet) as master:
        settings = master.get("/api/v1/config")
        fleet.tables["cluster"]["echo_mises"] = 5
        fleet.write_file()

        master.process.send_signal(signal.SIGHUP)
        wait_for("the error", lambda: "echo_mises" in (master.status()["reload_error"] or ""))
        wait_for("the log to say so", lambda: "echo_mises" in master.log.read_text())
        with pytest.raises(LabError, match="echo_mises"):
            master.cli("reload")
        assert master.get("/api/v1/config") == settings
        # Once one node has refused the file, the command asks no other.
        failed = [node for node in fleet.nodes if "reload_failed 1\n" in node.get("/metrics")]
        assert failed == [master]

        del fleet.tables["cluster"]["echo_mises"]
        fleet.write_file()
        master.cli("reload")
        await_everywhere(fleet.nodes, "reload_error", None)
