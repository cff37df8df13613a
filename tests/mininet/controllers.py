"""The commands of other people's controllers, for a fleet to relay to."""

import shlex

from lab.system import REPOSITORY

LEARNING_SWITCH = REPOSITORY / "docs/examples/learning_switch.py"
FAUCET_CONFIG = REPOSITORY / "tests/controllers/faucet.yaml"


def learning_switch(version="1.3", wipe=False):
    settings = [f"OPENFLOW={version}", *(["WIPE=1"] if wipe else [])]
    listen = ["--ofp-listen-host", "127.0.0.1", "--ofp-tcp-listen-port", "{port}"]
    return shlex.join(["env", *settings, "osken-manager", *listen, str(LEARNING_SWITCH)])


def faucet(config):
    settings = [f"FAUCET_CONFIG={config}", "FAUCET_LOG=STDOUT", "FAUCET_EXCEPTION_LOG=STDERR"]
    listen = ["--ryu-ofp-listen-host", "127.0.0.1", "--ryu-ofp-tcp-listen-port", "{port}"]
    return shlex.join(["env", *settings, "faucet", *listen])
