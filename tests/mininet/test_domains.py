"""A ring of six switches with more load than one master can carry."""

import pytest

from checks import assert_broadcasts_arrive_once, forget_paths, unanswered_pings
from lab.node import Fault
from lab.system import require, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]

LOAD_PER_SWITCH = 100
ROOM_FOR_THREE, ROOM_FOR_NONE = 350, 30


def agreed_domains(fleet):
    domains = fleet.domains(fleet.healthy)
    masters = sorted(master.id for master in domains)
    for node in fleet.healthy:
        status = node.status()
        require(sorted(status["masters"]) == masters, f"{node} knows {status['masters']}")
        require(status["links"] == len(fleet.links), f"{node} knows {status['links']} links")
    return domains


def two_masters_with_room(fleet):
    domains = agreed_domains(fleet)
    require([len(switches) for switches in domains.values()] == [3, 3], f"they are {domains}")
    require(not any(master.status()["overloaded"] for master in domains), "one is overloaded")
    return list(domains)


def assert_one_network(fleet):
    hosts = fleet.net.hosts
    forget_paths(fleet, hosts)
    assert unanswered_pings(hosts) == []
    assert_broadcasts_arrive_once(hosts)


@pytest.mark.parametrize("attach", ["all", "own"])
def test_two_domains_are_one_network_before_and_after_a_master_dies(start_fleet, attach):
    from lab.load import packet_ins
    from topologies import ring

    fleet = start_fleet(attach, ring(6), ROOM_FOR_THREE)
    with packet_ins(fleet.net.hosts, LOAD_PER_SWITCH):
        victim, survivor = wait_for("two domains", lambda: two_masters_with_room(fleet))
        assert_one_network(fleet)

        victim.suffer(Fault.KILL)
        assert unanswered_pings(fleet.net.hosts) == []
        assert survivor in wait_for("two domains again", lambda: two_masters_with_room(fleet))
        assert_one_network(fleet)


def test_with_too_little_capacity_every_switch_has_a_master_that_says_so(start_fleet):
    from lab.load import packet_ins

    fleet = start_fleet(capacity=ROOM_FOR_NONE)

    def all_is_shared_out_and_overloaded():
        domains = agreed_domains(fleet)
        require(len(domains) == len(fleet.nodes), f"the domains are {domains}")
        return all(master.status()["overloaded"] for master in domains)

    with packet_ins(fleet.net.hosts, LOAD_PER_SWITCH):
        wait_for("every node to be an overloaded master", all_is_shared_out_and_overloaded)
        assert_one_network(fleet)
