"""The routes that nodes install, on a line of three platforms, and what they need to start."""

import subprocess

import pytest

from lab import netns
from lab.system import PATIENCE, require, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]

LINE = [(1, 2), (2, 3)]


def own_routes(platform):
    return sorted(line.split()[0] for line in platform.ip("route show proto 103").splitlines())


def await_routes(platform, *others):
    def are_installed():
        routes = own_routes(platform)
        require(routes == [other.address for other in others], f"they are to {routes}")

    wait_for(f"the routes of {platform}", are_installed)


def test_routes_follow_the_links_and_leave_foreign_ones_alone(build_mesh):
    mesh = build_mesh(LINE)
    first, middle, last = mesh.platforms.values()
    first.ip(
        "route add 198.51.100.0/24 dev wlan0 proto static",
        f"route add {last.address} dev wlan0 proto static",
        "route add 10.200.0.99 via inet6 fe80::99 dev wlan0 proto 103",
    )
    foreign = first.ip("route show proto static")
    assert (len(foreign.splitlines()), own_routes(first)) == (2, ["10.200.0.99"])

    mesh.start()
    await_routes(last, first, middle)
    wait_for("a route to the neighbour", lambda: middle.address in own_routes(first))
    wait_for("the stale route to go", lambda: "10.200.0.99" not in own_routes(first))
    assert first.ip("route show proto static") == foreign

    mesh.set_links([(1, 3), (2, 3)])
    ping = [*netns.prefix(middle.namespace), "ping", "-n", "-c", "1", "-W", "0.2", first.address]
    wait_for("a way round", lambda: subprocess.run(ping, capture_output=True).returncode == 0)
    assert first.ip("route show proto static") == foreign

    first.process.terminate()
    assert first.process.wait(PATIENCE) == 0
    assert first.ip("route show proto static") == foreign


def test_a_node_with_routes_off_installs_none(build_mesh):
    mesh = build_mesh(LINE)
    first, middle, last = mesh.platforms.values()
    first.configure(routes=False)
    mesh.start()

    await_routes(last, first, middle)
    await_routes(middle, first, last)
    wait_for("node 1 to know the mesh", lambda: first.status()["members"] == [1, 2, 3])

    assert first.ip("route show") == ""


def test_a_node_that_cannot_work_says_why_and_does_not_start(build_mesh):
    platform = build_mesh([(1, 2)])[1]

    def complaint(*prefix, **settings):
        platform.configure(**settings)
        command = [*platform.command[:2], *prefix, *platform.command[2:]]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 1, done.stderr
        return done.stderr

    assert "wlan9" in complaint(interfaces=["wlan9"])
    assert "10.200.0.77" in complaint(peer="10.200.0.77:7653")
    assert "CAP_NET_ADMIN" in complaint("setpriv", "--bounding-set", "-net_admin")
    netns.sysctl(platform.namespace, {"ipv4.ip_forward": 0})
    assert "ip_forward" in complaint()
