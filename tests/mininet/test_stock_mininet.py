"""`greylag run` with no arguments, under the `mn` command."""

import json
import subprocess

import pytest

from lab import namespaces, ovs
from lab.daemon import http_get
from lab.system import REPOSITORY, wait_for

pytestmark = pytest.mark.sandboxed

CUSTOM = ["--custom", REPOSITORY / "mininet/topologies.py"]


@pytest.mark.parametrize(
    ("topology", "hosts", "links"),
    [
        pytest.param(["--topo", "torus,3,3"], 9, 18, id="stock-torus"),
        pytest.param([*CUSTOM, "--topo", "torus,3,4"], 12, 24, id="torus"),
        pytest.param([*CUSTOM, "--topo", "ring,7"], 7, 9, id="ring"),
        pytest.param([*CUSTOM, "--topo", "mesh,5"], 5, 10, id="mesh"),
    ],
)
def test_pingall_loses_nothing(greylag, tmp_path, topology, hosts, links):
    with (namespaces.SCRATCH / "node.log").open("w") as log:
        subprocess.Popen([greylag, "run"], stdout=log, stderr=log, cwd=tmp_path)
    wait_for("greylag to start", lambda: http_get("http://127.0.0.1:9653/api/v1/status"))
    afterwards, status_file = tmp_path / "afterwards", tmp_path / "status.json"
    afterwards.write_text(f"sh {greylag} status --json > {status_file}\n")

    command = ["mn", *topology, "--controller", "remote", "--test", "pingall", "--post", afterwards]
    command += ["--switch", f"ovs,datapath={ovs.datapath()}"]
    output = subprocess.check_output(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, text=True
    )

    pairs = hosts * (hosts - 1)
    assert f"0% dropped ({pairs}/{pairs} received)" in output
    status = json.loads(status_file.read_text())
    assert (status["hosts"], status["links"]) == (hosts, links)
