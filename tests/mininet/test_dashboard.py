"""The dashboard of real fleets, in a real browser."""

import contextlib
import re
import subprocess

import pytest
from playwright.sync_api import expect

from browser import dashboard
from lab import netns, ovs
from lab.daemon import http_get
from lab.node import TOKEN_FILE, Fault
from lab.system import run, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag", "chromium_installed")]


@pytest.fixture
def chromium_installed(needs):
    needs("chromium")


@contextlib.contextmanager
def watching(fleet, node):
    with dashboard(node.http, [other.http for other in fleet.nodes]) as board:
        board.give_token(TOKEN_FILE.read_text())
        expect(board.source).to_contain_text(f"Live from node {node.id} ")
        expect(board.page.locator("#totals")).to_contain_text("4 nodes · 4 switches · 5 links")
        yield board


@pytest.mark.parametrize("fault", [Fault.KILL, Fault.FREEZE])
def test_the_masters_own_page_shows_its_heir_within_a_second(start_fleet, fault):
    fleet = start_fleet()
    master = fleet.settle()
    with watching(fleet, master) as board:
        expect(board.masters).to_have_text([f"Master {master.id}"])
        board.press("Arrange")
        before = board.vertices()

        heir, seconds = board.time_change_of_master(lambda: master.suffer(fault), fleet.settle)

        print(f"{fault}: the page showed the new master after {seconds:.3f} s")
        assert seconds < 1
        expect(board.source).to_contain_text(re.compile(f"Live from node (?!{master.id} )"))
        newest = board.page.locator("#failovers li").first
        expect(newest).to_contain_text(f"Node {master.id} → node {heir.id}")
        expect(newest.locator("[data-field=why]")).not_to_be_empty()
        after = board.vertices()
        assert [key for key in after if after[key]["isMaster"]] == [f"node-{heir.id}"]
        assert all(after[key]["position"] == before[key]["position"] for key in before)


def test_the_master_is_handed_to_a_chosen_node_and_then_to_the_best(start_fleet):
    fleet = start_fleet()
    master = fleet.settle()
    reader, chosen, _ = (node for node in fleet.nodes if node is not master)
    with watching(fleet, reader) as board:
        outcome = board.page.locator("#handover output")
        board.page.get_by_label("Node to take over").select_option(f"To node {chosen.id}")
        board.press("Hand over")
        expect(outcome).to_have_text(f"Handed over to node {chosen.id}.")
        assert fleet.settle() is chosen
        expect(board.masters).to_have_text([f"Master {chosen.id}"])

        expect(board.page.get_by_label("Node to take over")).to_have_value("")
        board.press("Hand over")
        expect(outcome).to_have_text(re.compile(rf"Handed over to node (?!{chosen.id}\.)"))
        best = fleet.settle()
        assert best is not chosen
        expect(board.masters).to_have_text([f"Master {best.id}"])


def test_the_pair_is_shown_and_switched_over_from_a_third_node(greylag):
    from lab.station.pair import Pair

    pair = Pair(greylag)
    active, standby = pair.start()

    def expect_leader(board, leader):
        states = ["active" if machine is leader else "standby" for machine in pair.machines]
        for name in ("machine", "address"):
            row = board.page.locator("#station tbody tr", has_text=name)
            expect(row.locator("td")).to_have_text([name, *states])

    def switch_over():
        with dashboard(pair.reporter.http) as board:
            expect_leader(board, active)
            board.press("Switch over")
            expect(board.page.locator("#station output")).to_have_text("Switched over.")
            assert pair.settle() == (standby, active)
            expect_leader(board, standby)

    netns.call(pair.reporter.host.namespace, switch_over)


def test_ports_are_named_in_plain_text_and_found_by_mouse_or_keyboard(start_fleet):
    fleet = start_fleet()
    names = ["<script>", "<img>"]
    for name in names:
        ovs.Server().vsctl("add-port", "s2", name, "--", "set", "Interface", name, "type=internal")
        run("ip", "link", "set", name, "up")
    fleet.net["h2"].cmd(f"ping -c 1 -w 5 {fleet.net['h1'].IP()}")
    with watching(fleet, fleet.nodes[0]) as board:
        board.click_vertex("node-2")
        for text in (*names, "s2-eth1", fleet.net["h2"].MAC()):
            expect(board.details.get_by_role("cell", name=text, exact=True)).to_be_visible()
        expect(board.details.locator("script, img")).to_have_count(0)
        board.page.keyboard.press("Escape")
        expect(board.details).to_be_hidden()

        board.page.get_by_role("button", name=re.compile("^Node")).click()
        expect(board.rows).to_have_text(["4", "3", "2", "1"])
        board.page.get_by_label("Filter the nodes").fill("1 3")
        expect(board.rows).to_have_text(["3", "1"])
        board.rows.first.focus()
        board.page.keyboard.press("ArrowDown")
        board.page.keyboard.press("Enter")
        expect(board.details.get_by_role("cell", name="s1-eth1")).to_be_visible()


def test_it_needs_the_token_and_says_when_every_node_is_gone(start_fleet):
    fleet = start_fleet()
    first, *_, last = fleet.nodes
    token = TOKEN_FILE.read_text()
    with dashboard(first.http, [node.http for node in fleet.nodes]) as board:
        board.give_token("not-the-token-of-this-fleet")
        expect(board.page.get_by_role("dialog")).to_contain_text("The token was refused.")
        expect(board.rows).to_have_count(0)
        board.give_token(token)
        expect(board.rows).to_have_count(4)
        board.page.reload()
        expect(board.rows).to_have_count(4)
        expect(board.stale).to_be_hidden()
        assert board.page.evaluate("[localStorage.length, document.cookie]") == [0, ""]

        for node in fleet.nodes:
            node.suffer(Fault.KILL)
        expect(board.stale).to_have_text(re.compile(r"No node answers\. .* stale: \d+ s old"))
        expect(board.source).to_contain_text("Last read from node")
        expect(board.rows).to_have_count(4)

        last.restore()
        expect(board.source).to_contain_text(f"Live from node {last.id} ")
        expect(board.stale).to_be_hidden()
        assert not any(token in url for url in board.requests)


def test_a_lone_controller_needs_no_token_and_shows_why_it_refuses_a_handover(greylag):
    address = "127.0.0.1:9653"
    subprocess.Popen([greylag, "run", "--http", address])
    wait_for("the controller to start", lambda: http_get(f"http://{address}/healthz"))
    with dashboard(address) as board:
        expect(board.masters).to_have_count(1)
        expect(board.page.get_by_text("No switch is attached yet.")).to_be_visible()
        expect(board.page.locator("#station")).to_be_hidden()

        with board.page.expect_response("**/api/v1/handover") as refusal:
            board.press("Hand over")
        assert not refusal.value.ok
        reason = refusal.value.text().strip()
        expect(board.page.locator("#handover output")).to_have_text(f"Refused: {reason}")

        board.page.set_viewport_size({"width": 360, "height": 700})
        assert board.page.evaluate("document.documentElement.scrollWidth") == 360
