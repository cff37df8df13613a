"""The Debian package and its systemd unit, installed on overlays that go with the sandbox."""

import contextlib
import ctypes
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import fleet_file, namespaces, netns
from lab.daemon import http_get
from lab.system import PATIENCE, REPOSITORY, require, run, wait_for
from service import DROP_INS, UNIT, Service

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag", "packaging_installed")]

FLEET_FILE = Path("/etc/greylag/fleet.toml")
KEY_FILE = FLEET_FILE.with_name("cluster.key")
EXAMPLES = Path("/usr/share/greylag")
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


@pytest.fixture
def packaging_installed(needs):
    needs("dpkg-shlibdeps", "systemd-analyze")


def install(greylag):
    # Otherwise the package would be installed on the machine itself.
    assert namespaces.inside() and Path("/lib").resolve() == Path("/usr/lib")
    build = [REPOSITORY / "configs/debian/build", "--binary", greylag, "--out", "/tmp"]
    package = run("env", "DPKG_DEB_COMPRESSOR_TYPE=none", *build).strip()
    for folder in ("/etc", "/usr", "/var"):
        upper, work = (Path(f"{namespaces.SCRATCH}/{kind}{folder}") for kind in ("upper", "work"))
        upper.mkdir(parents=True)
        work.mkdir(parents=True)
        options = f"lowerdir={folder},upperdir={upper},workdir={work}"
        run("mount", "-t", "overlay", "-o", options, "lab", folder)
    # Slim images leave out manuals.
    run("dpkg", "--install", "--no-triggers", "--path-include=*", package)


def make_key():
    KEY_FILE.write_text(run("openssl", "rand", "-hex", "32"))


def status(namespace=netns.OWN, port=9653):
    url = f"http://127.0.0.1:{port}/api/v1/status"
    return json.loads(netns.call(namespace, lambda: http_get(url)))


def capabilities(pid):
    return int(re.search(r"CapEff:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16)


@contextlib.contextmanager
def main_thread_frozen(pid):
    """It runs the node's loop. SIGSTOP would also stop the thread that feeds the watchdog."""

    def ptrace(request):
        assert ctypes.CDLL(None).ptrace(request, pid, None, None) == 0

    ptrace(PTRACE_SEIZE)
    ptrace(PTRACE_INTERRUPT)
    yield
    ptrace(PTRACE_DETACH)


def assert_stops_for_want_of(capability, service):
    service.start()
    assert service.process.wait(PATIENCE) == 1
    assert capability in service.log.read_text()


def test_the_package_has_everything_and_its_drill_runs(greylag):
    install(greylag)

    files = run("dpkg", "--listfiles", "greylag").splitlines()
    for file in [
        "/usr/share/man/man1/greylag.1.gz",
        "/usr/share/man/man1/greylag-run.1.gz",
        "/usr/share/zsh/vendor-completions/_greylag",
        "/usr/share/fish/vendor_completions.d/greylag.fish",
        "/usr/share/doc/greylag/docs/install.md",
        "/usr/share/doc/greylag/configs/grafana/greylag.json",
    ]:
        assert Path(file).stat().st_size > 0
    completion = ". /usr/share/bash-completion/completions/greylag; complete -p greylag"
    assert "greylag" in run("bash", "-c", completion)
    assert "Cytoscape Consortium" in Path("/usr/share/doc/greylag/copyright").read_text()
    assert "libc6 (>=" in run("dpkg-query", "--show", "--showformat=${Depends}", "greylag")

    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    subprocess.run([*as_nobody, "/usr/bin/greylag", "drill"], cwd="/", check=True)

    make_key()
    assert subprocess.run([*as_nobody, "cat", KEY_FILE], capture_output=True).returncode == 1
    run("dpkg", "--purge", "--no-triggers", "greylag")
    assert [file for file in files if Path(file).is_file()] == []
    assert KEY_FILE.exists()


def test_systemd_finds_the_unit_sound_and_confined(greylag):
    install(greylag)
    folder = Path(f"/etc/systemd/system/{UNIT.name}.d")
    folder.mkdir()

    exposures = []
    for drop_in in (None, "mesh.conf", "station.conf"):
        if drop_in:
            shutil.copy(DROP_INS / drop_in, folder / "role.conf")
        # It only warns of a setting that it cannot read.
        verify = ["systemd-analyze", "verify", "--man=no", "greylag@1.service"]
        done = subprocess.run(verify, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        report = run("systemd-analyze", "security", "--offline=true", "greylag@1.service")
        exposures.append(float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]))

    assert exposures[0] < exposures[1] < exposures[2] < 2.5


def test_the_service_reports_readiness_and_feeds_the_watchdog(greylag):
    install(greylag)
    make_key()
    text = (EXAMPLES / "fleet.toml").read_text().replace("# key_file", "key_file")
    FLEET_FILE.write_text(text)
    service = Service(1)

    service.start(watchdog_seconds=0.4)
    assert service.notifies("READY=1")
    assert status(port=9701)["node"] == 1
    assert capabilities(service.process.pid) == 0
    assert all(service.notifies("WATCHDOG=1") for _ in range(3))

    with main_thread_frozen(service.process.pid):
        wait_for("the pings to stop", lambda: not service.notifies("WATCHDOG=1", within=0.8))
        # The other threads still run.
        assert http_get("http://127.0.0.1:9701/")
    assert service.notifies("WATCHDOG=1")

    FLEET_FILE.write_text(text + "typo = 1\n")
    assert not service.reload()
    FLEET_FILE.write_text(text + '[[rule]]\nname = "quiet"\naction = "drop"\nvlan = 7\n')
    assert service.reload()
    wait_for("the new rule", lambda: "quiet" in http_get("http://127.0.0.1:9701/api/v1/rules"))

    service.process.terminate()
    assert service.notifies("STOPPING=1")
    assert service.process.wait(PATIENCE) == 0


def test_the_mesh_drop_in_lets_a_platform_install_routes(greylag):
    from lab.station import lan

    install(greylag)
    make_key()
    lan.start()
    hosts = {number: lan.Host(number) for number in (1, 2)}
    nodes = []
    for number, host in hosts.items():
        host.ip(f"address add 10.200.0.{number}/32 dev lo")
        netns.sysctl(host.namespace, {"ipv4.ip_forward": 1})
        addresses = {"openflow": "127.0.0.1:6653", "peer": f"10.200.0.{number}:7653"}
        nodes.append({"id": number, "interfaces": [lan.INTERFACE]} | addresses)
    fleet_file.write(FLEET_FILE, {"cluster": {"key_file": KEY_FILE}, "node": nodes})

    assert_stops_for_want_of("CAP_NET_ADMIN", Service(1, None, hosts[1].namespace))
    services = [Service(number, "mesh.conf", host.namespace) for number, host in hosts.items()]
    for service in services:
        service.start()

    wait_for("a route", lambda: "10.200.0.2" in hosts[1].ip("route show proto 103"))


@pytest.mark.usefixtures("databases_installed")
def test_the_station_drop_in_lets_a_pair_run_with_its_databases(greylag):
    from lab.station import lan

    install(greylag)
    make_key()
    text = (EXAMPLES / "station.toml").read_text()
    FLEET_FILE.write_text(text.replace("# [node.station.", "[node.station."))
    lan.start()
    hosts = {number: lan.Host(number) for number in (1, 2)}

    assert_stops_for_want_of("CAP_NET_RAW", Service(1, "mesh.conf", hosts[1].namespace))
    services = [Service(number, "station.conf", host.namespace) for number, host in hosts.items()]
    for service in services:
        service.start()

    def settled():
        stations = [status(host.namespace)["station"] for host in hosts.values()]
        require(sorted(it["state"] for it in stations) == ["active", "standby"], f"{stations}")
        require(not any(it["troubles"] for it in stations), f"{stations}")
        return next(n for n, it in zip(hosts, stations, strict=True) if it["state"] == "active")

    active = wait_for("an active machine and a standby", settled, 2 * PATIENCE)
    assert hosts[active].holds(lan.VIP)
    for server, command in [
        ("postgres", "psql {} -Atc 'SELECT 7'"),
        ("redis", "redis-cli -u {} ECHO 7"),
    ]:
        url = Path(f"/var/lib/greylag/{active}/{server}/url").read_text().strip()
        assert hosts[3 - active].run("sh", "-c", command.format(url)) == "7\n"
    for server in ("postgres", "redis-server"):
        pids = run("pidof", server).split()
        assert {capabilities(pid) for pid in pids} == {0}
