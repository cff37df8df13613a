import os
import shutil
import sys
from pathlib import Path

import pytest

from lab import binary, namespaces

SECONDS_PER_TEST = 240


@pytest.fixture
def skip(request):
    """Records that the test lacks something. Under CI that is a failure."""

    def record(reason):
        if path := os.environ.get("GREYLAG_SKIP_LOG"):
            with Path(path).open("a") as log:
                log.write(f"{request.node.nodeid}: {reason}\n")
        if "CI" in os.environ:
            pytest.fail(f"no test may skip under CI: {reason}")
        pytest.skip(reason)

    return record


@pytest.fixture
def greylag(skip):
    """The program, on a machine that can run real switches."""
    if reason := namespaces.obstacle():
        skip(reason)
    return binary.find()


@pytest.fixture
def needs(skip):
    def check(*programs):
        for program in programs:
            if not shutil.which(program):
                skip(f"{program} is not installed")

    return check


@pytest.fixture
def prometheus_installed(needs):
    needs("prometheus", "promtool")


@pytest.fixture
def databases_installed(needs):
    needs("psql", "redis-server")


@pytest.fixture
def keepalived_installed(needs):
    needs("keepalived")


@pytest.fixture
def tshark_installed(needs):
    needs("tshark")


@pytest.fixture
def os_ken_installed(needs):
    needs("osken-manager")


@pytest.fixture
def faucet_installed(needs):
    needs("faucet")


@pytest.fixture
def start_fleet(greylag):
    """Starts a fleet, by default on a ring of four switches with a chord from s1 to s3."""
    from lab.fleet import Fleet
    from topologies import ring

    def start(attach="all", topology=None, capacity=None, relay=None, **tables):
        fleet = Fleet(
            topology or ring(4), greylag, attach, capacity=capacity, tables=tables, relay=relay
        )
        fleet.settle()
        return fleet

    return start


@pytest.fixture
def start_relay(start_fleet):
    """Starts three switches in a line, whose nodes each relay to a copy of a controller."""
    from topologies import line

    return lambda command, attach="all": start_fleet(attach, line(3), relay=command)


@pytest.fixture
def build_mesh(greylag):
    """Builds the platforms that the links name. Their nodes are yet to be started."""
    from lab.airborne.mesh import Mesh

    return lambda links: Mesh(max(map(max, links)), links, greylag)


@pytest.fixture
def start_mesh(build_mesh):
    def start(links):
        mesh = build_mesh(links)
        mesh.start()
        mesh.settle()
        return mesh

    return start


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Hands a sandboxed test to a second pytest, inside a new sandbox."""
    if namespaces.inside() or not pyfuncitem.get_closest_marker("sandboxed"):
        return None
    program = pyfuncitem.funcargs["greylag"]
    command = ["env", f"GREYLAG_BINARY={program}", sys.executable, "-B", "-m", "pytest", "-q"]
    command.append(f"{pyfuncitem.path}::{pyfuncitem.name}")
    if namespaces.run(command, SECONDS_PER_TEST, [program]) != 0:
        pytest.fail("failed in its sandbox: see the captured output", pytrace=False)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Shows the nodes' logs with a failure, since they go with the sandbox."""
    report = yield
    if report.failed and namespaces.inside():
        for log in sorted(namespaces.SCRATCH.glob("node*.log")):
            report.sections.append((log.name, log.read_text()[-5000:]))
    return report
