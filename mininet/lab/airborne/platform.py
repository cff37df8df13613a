"""One platform: a namespace with a radio, an Open vSwitch and a node, and a host on the switch."""

from pathlib import Path

from mininet.link import Intf
from mininet.node import Host

from lab import fleet_file, namespaces, netns, ovs
from lab.airborne.medium import Medium
from lab.control import HTTP_PORT, OPENFLOW_PORT, PEER_PORT
from lab.daemon import Daemon
from lab.system import run

RADIO, HOST_PORT = "wlan0", "eth0"
DIAL_PORT = 6654
KEY_FILE = namespaces.SCRATCH / "cluster.key"

KERNEL_SETTINGS = {
    "ipv4.ip_forward": 1,
    # A packet often leaves by the radio that it came in on.
    "ipv4.conf.all.send_redirects": 0,
    "ipv4.conf.default.send_redirects": 0,
    "ipv6.conf.default.accept_dad": 0,
    "ipv6.conf.default.router_solicitations": 0,
}


class Platform(Daemon):
    def __init__(self, number: int, binary: Path, logs: Path, medium: Medium) -> None:
        name = f"platform{number}"
        self.address = f"10.200.0.{number}"
        self.switch = f"s{number}"
        self.namespace = netns.named(name)
        self._file = namespaces.SCRATCH / f"{name}.toml"
        super().__init__(number, binary, self._file, logs, self.namespace, f"127.0.0.1:{HTTP_PORT}")

        run("ip", "netns", "add", name)
        netns.sysctl(self.namespace, KERNEL_SETTINGS)
        medium.add_radio(number, name, RADIO)
        self.ip(f"address add {self.address}/32 dev lo", "link set lo up", f"link set {RADIO} up")
        # The medium's relay and the switch would pass on a checksum that was left unfinished.
        run(*netns.prefix(self.namespace), "ethtool", "--offload", RADIO, "tx", "off")
        self.host = self._add_host()
        self.ovs = ovs.Server(f"{name}-", self.namespace)
        self._start_switch()
        self.configure()

    def ip(self, *commands: str) -> str:
        return run(*netns.prefix(self.namespace), "ip", "-batch", "-", stdin="\n".join(commands))

    def configure(self, key_file: Path = KEY_FILE, **changes: object) -> None:
        """Writes its file, which names only itself and the key."""
        settings = {
            "id": self.id,
            "switch": self.id,
            "openflow": f"127.0.0.1:{OPENFLOW_PORT}",
            "peer": f"{self.address}:{PEER_PORT}",
            "http": self.http,
            "dial": f"tcp:{self.address}:{DIAL_PORT}",
            "interfaces": [RADIO],
        } | changes
        fleet_file.write(self._file, {"cluster": {"key_file": key_file}, "node": [settings]})

    def attach_switch(self) -> None:
        targets = [f"tcp:127.0.0.1:{OPENFLOW_PORT}", f"ptcp:{DIAL_PORT}:{self.address}"]
        self.ovs.set_controllers(self.switch, targets)

    def kill_node(self) -> None:
        self.process.kill()
        self.process.wait()

    def power_off(self) -> None:
        self.kill_node()
        self.ovs.kill_switches()

    def power_on(self) -> None:
        # The switch dials at once, and then not for a second.
        self.start()
        self.ovs.start_switches()
        self.ovs.tune_for_measuring()

    def _add_host(self) -> Host:
        host = Host(f"h{self.id}")
        end = f"{host}-eth0"
        netns.sysctl(netns.of_process(host.pid), {"ipv6.conf.default.disable_ipv6": 1})
        self.ip(f"link add {HOST_PORT} type veth peer name {end} netns {host.pid}")
        netns.sysctl(self.namespace, {f"ipv6.conf.{HOST_PORT}.disable_ipv6": 1})
        self.ip(f"link set {HOST_PORT} up")
        address = {"mac": f"02:00:00:00:00:{self.id:02x}", "ip": f"10.0.0.{self.id}/24"}
        Intf(end, node=host, moveIntfFn=lambda *_: None, **address)
        host.cmd(f"ethtool --offload {end} tx off")
        return host

    def _start_switch(self) -> None:
        self.ovs.start()
        command = f"""
            set Open_vSwitch . other_config:vlan-limit=2
            -- add-br {self.switch} -- set Bridge {self.switch} datapath_type=netdev
                fail_mode=secure other_config:disable-in-band=true
                other_config:datapath-id={self.id:016x}
            -- add-port {self.switch} {RADIO} -- add-port {self.switch} {HOST_PORT}
        """
        self.ovs.vsctl(*command.split())
        self.ovs.tune_for_measuring()
