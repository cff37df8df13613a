// Each ground station: every service on both of its machines, and the switchover.

import { onAction } from "./action.js";
import { byId, fill, fromTemplate, syncChildren, syncRows, syncTexts } from "./dom.js";
import { ABSENT, age } from "./format.js";

export class Stations {
  #feed;

  constructor(feed) {
    this.#feed = feed;
  }

  show({ stations, now }) {
    byId("station").hidden = stations.length === 0;
    syncChildren(byId("pairs"), pairUp(stations), {
      key: ([first]) => first.node,
      create: () => this.#createPair(),
      update: (element, machines) => fillPair(element, machines, now),
    });
  }

  #createPair() {
    const element = fromTemplate("pair");
    onAction(element.querySelector("form"), async () => {
      await this.#feed.post("station/switchover", {});
      return "Switched over.";
    });
    return element;
  }
}

/** A partner that has never been heard from still gets its column. */
function pairUp(stations) {
  const known = new Map(stations.map((machine) => [machine.node, machine]));
  const machine = (node) => known.get(node) ?? { node, reachable: false, services: {}, troubles: [] };
  const pairs = stations.map(({ node, partner }) => [node, partner].filter(Boolean).sort((a, b) => a - b));
  return [...new Map(pairs.map((ids) => [ids[0], ids.map(machine)])).values()];
}

function fillPair(element, machines, now) {
  const names = [...new Set(machines.flatMap(({ services }) => Object.keys(services)))].sort();
  // What a machine last said before it vanished is no longer true.
  const rows = [
    ["machine", ...machines.map((it) => (it.reachable ? it.state : "unreachable"))],
    ...names.map((name) => [name, ...machines.map((it) => (it.reachable && it.services[name]) || ABSENT)]),
  ];
  syncRows(element.querySelector("thead"), [["", ...machines.map(({ node }) => `Node ${node}`)]], "th");
  syncRows(element.querySelector("tbody"), rows);
  for (const cell of element.querySelectorAll("td + td")) cell.className = tone(cell.textContent);

  const live = machines.filter((it) => it.reachable);
  const troubles = live.flatMap((it) => it.troubles.map((trouble) => `Node ${it.node}: ${trouble}`));
  syncTexts(element.querySelector(".troubles"), "li", troubles);
  const active = live.find((it) => it.state === "active");
  const since = active && `Node ${active.node} active for ${age(now - active.since)}`;
  fill(element, { since: since ?? "No machine is active" });
}

function tone(state) {
  if (state === "active") return "good";
  if (state === "standby" || state === ABSENT) return "quiet";
  return /^(fault|failed|unreachable)/.test(state) ? "bad" : "changing";
}
