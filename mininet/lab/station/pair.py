"""Two machines, a third node, a client, and a switch that the active machine should hold."""

from itertools import product
from pathlib import Path

from lab import mastery, namespaces, ovs
from lab.control import OPENFLOW_PORT
from lab.station import databases, lan
from lab.station.machine import Machine, Member, write_fleet_file
from lab.system import PATIENCE, LabError, require, wait_for

SWITCH, DPID = "ground", 0x100
CLIENT = 100


class Pair:
    """It lasts as long as its sandbox. Change the machines' `settings` before `start`."""

    def __init__(
        self,
        binary: Path,
        has_databases: bool = False,
        logs: Path = namespaces.SCRATCH,
        state: Path = namespaces.SCRATCH,
    ) -> None:
        if not namespaces.inside():
            raise LabError("a pair must run inside mininet/sandbox")
        lan.start()
        self.has_databases = has_databases
        self.machines = [Machine(number, binary, logs, state) for number in (1, 2)]
        self.reporter = Member(3, binary, logs)
        self.members = [*self.machines, self.reporter]
        self.client = lan.Host(CLIENT)
        self.controllers = [machine.host.address for machine in self.machines]
        for machine in self.machines:
            machine.settings |= {"partner": self.partner(machine).id, "switches": [hex(DPID)]}
            if has_databases:
                machine.settings |= {"postgres": {}, "redis": {}}

    def partner(self, machine: Machine) -> Machine:
        return self.machines[1 - self.machines.index(machine)]

    def start(self) -> tuple[Machine, Machine]:
        write_fleet_file(*self.members)
        for member in self.members:
            member.start()
        for member in self.members:
            wait_for(f"{member} to start", member.status)
        server = ovs.Server()
        command = f"""
            add-br {SWITCH} -- set Bridge {SWITCH} datapath_type=netdev fail_mode=secure
                other_config:disable-in-band=true other_config:datapath-id={DPID:016x}
        """
        server.vsctl(*command.split())
        server.set_controllers(SWITCH, [f"tcp:{it}:{OPENFLOW_PORT}" for it in self.controllers])
        return self.settle()

    def settle(self) -> tuple[Machine, Machine]:
        """Waits until the pair is ready for a fault. Returns the active machine and the standby."""
        # A PostgreSQL that cannot stream is given 15 s before it is rejoined.
        return wait_for("one active machine and one standby", self._settled, 2 * PATIENCE)

    def await_switch(self, machine: Machine) -> None:
        wait_for(
            f"{machine} to take the switch",
            lambda: bool(mastery.domains({machine: machine.status()}, {SWITCH: DPID})),
        )

    def _settled(self) -> tuple[Machine, Machine]:
        statuses = {machine: machine.status() for machine in self.machines}
        stations = {machine: status["station"] for machine, status in statuses.items()}
        active, standby = sorted(self.machines, key=lambda it: str(stations[it]["state"]))
        views = [(stations[it]["state"], stations[it]["partner_state"]) for it in (active, standby)]
        require(views == [("active", "standby"), ("standby", "active")], f"they have {stations}")
        require(not any(it["troubles"] for it in stations.values()), f"they have {stations}")
        holders = [machine for machine in self.machines if machine.host.holds(lan.VIP)]
        require(holders == [active], f"{active} is active, and the address is on {holders}")
        (master,) = mastery.domains(statuses, {SWITCH: DPID})
        require(master is active, f"{active} is active, and {master} has the switch")
        if standby.host.address in self.controllers:
            is_attached = any(switch["reached"] for switch in statuses[standby]["switches"])
            require(is_attached, f"the switch is not attached to {standby}")
        for member in self.members:
            neighbours = member.status()["neighbours"]
            require(len(neighbours) == 2, f"the neighbours of {member} are {neighbours}")
        for machine, server in product(self.machines, databases.SERVERS):
            if self.has_databases:
                databases.supervised(machine, server)
        return active, standby
