"""The manual's commands, run as they stand."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from controllers import LEARNING_SWITCH
from lab.system import REPOSITORY

pytestmark = pytest.mark.sandboxed

# A person takes a moment between commands, and tries again if the fleet is not up yet.
PATIENTLY = """patiently() {
  until eval "$1"; do ((SECONDS < 60)) || { echo "failed: $1"; exit 1; }; sleep 0.1; done
}
"""


def blocks(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run(greylag, folder, script):
    def wrap(line):
        is_retried = re.match(r"(greylag|curl|ip netns exec) .*[^&]$", line)
        # Unlike `!`, this stops a script.
        line = re.sub(r"^! (.*)", r"if \1; then exit 1; fi", line)
        return f"patiently {shlex.quote(line)}" if is_retried else line

    (folder / "bin").mkdir()
    (folder / "bin/greylag").symlink_to(greylag)
    lines = map(wrap, script.replace("\\\n", "").splitlines())
    output = folder / "output"
    with output.open("w") as log:
        done = subprocess.run(
            ["bash", "-ec", PATIENTLY + "\n".join(lines)],
            cwd=folder,
            env=os.environ
            | {"PATH": f"{folder}/bin:{os.environ['PATH']}", "XDG_STATE_HOME": str(folder)},
            stdout=log,
            stderr=log,
        )
    assert done.returncode == 0, output.read_text()
    return output.read_text()


def test_getting_started(greylag, tmp_path):
    output = run(greylag, tmp_path, "".join(blocks("getting-started.md", "sh")))
    for text in (
        "Nothing is amiss.",
        "Node 1 is master.",
        "100% packet loss",
        "Rule no-ping is removed.",
    ):
        assert text in output
    assert output.count("1 received") == 2


def test_rules_the_api_and_reload(greylag, needs, tmp_path):
    needs("curl")
    shown = blocks("api.md", "sh") + blocks("rules.md", "sh") + blocks("operations.md", "sh")[-1:]
    output = run(greylag, tmp_path, "greylag run &\n" + "".join(shown))
    for text in ('"name":"no-ping"', "rate=10mbit", "output=[2]", "Node 1 has reloaded."):
        assert text in output


def test_security(greylag, needs, tmp_path):
    needs("openssl")
    (tmp_path / "fleet.toml").write_text(blocks("security.md", "toml")[0])
    assert "fleet.toml is valid" in run(greylag, tmp_path, blocks("security.md", "sh")[0])


@pytest.mark.usefixtures("os_ken_installed")
def test_the_relay(greylag, tmp_path):
    (tmp_path / "fleet.toml").write_text(blocks("relay.md", "toml")[0])
    shutil.copy(LEARNING_SWITCH, tmp_path)
    start, drill = blocks("relay.md", "sh")
    attach = """
        ovs-vsctl add-br br1 -- set Bridge br1 fail_mode=secure datapath_type=netdev
        ovs-vsctl set-controller br1 tcp:127.0.0.1:6701
        patiently 'ovs-ofctl dump-flows br1 | grep "priority=0 actions=CONTROLLER"'
    """
    assert "kept    no node crashes" in run(greylag, tmp_path, start + attach + drill)
