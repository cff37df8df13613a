// The selected switch or node: its facts, its ports and its hosts.

import { Refusal } from "./api.js";
import { byId, setText, syncChildren, syncRows } from "./dom.js";
import { ABSENT, count, rate, shortDpid } from "./format.js";

const REFRESH_MS = 1000;
const MOST_HOSTS = 100;

export class Details {
  #feed;
  #fleet = null;
  #key = null;
  #lists = null;
  #failure = "";
  #askedAt = -Infinity;

  constructor(feed, onClose) {
    this.#feed = feed;
    byId("details-close").onclick = onClose;
    addEventListener("keydown", ({ key }) => key === "Escape" && onClose());
  }

  select(key) {
    if (key === this.#key) return;
    this.#key = key;
    this.#lists = null;
    this.#failure = "";
    this.#askedAt = -Infinity;
    if (this.#fleet) this.show(this.#fleet);
    if (key) byId("details").scrollIntoView({ block: "nearest" });
  }

  show(fleet) {
    this.#fleet = fleet;
    const site = fleet.sites.find(({ key }) => key === this.#key);
    byId("details").hidden = !site;
    if (!site) return;
    if (site.switch && performance.now() - this.#askedAt > REFRESH_MS) this.#fetchLists(site);
    setText(byId("details-title"), nameOf(site));
    syncChildren(byId("facts"), factsOf(site).flat(), {
      create: (_, index) => document.createElement(index % 2 ? "dd" : "dt"),
      update: setText,
    });
    const { ports = [], hosts = [] } = (site.switch && this.#lists) ?? {};
    const isCutShort = hosts.length === MOST_HOSTS && site.switch.hosts > MOST_HOSTS;
    setText(byId("details-note"), this.#failure || (isCutShort ? `The first ${MOST_HOSTS} hosts are listed.` : ""));
    fillTable("ports", ports.map((port) => [port.port, port.name, farEnd(port, fleet)]));
    fillTable("hosts", hosts.map((host) => [host.mac, host.vlan || ABSENT, host.port]));
  }

  async #fetchLists({ key, dpid }) {
    this.#askedAt = performance.now();
    const query = `switch=${encodeURIComponent(dpid)}`;
    const paths = [`ports?${query}`, `hosts?${query}&limit=${MOST_HOSTS}`];
    const [ports, hosts] = await Promise.allSettled(paths.map((path) => this.#feed.get(path)));
    if (key !== this.#key) return;
    const error = ports.reason ?? hosts.reason;
    const reason = error instanceof Refusal ? error.message : "the node did not answer.";
    this.#failure = error ? `Ports and hosts could not be refreshed: ${reason}` : "";
    if (!error) this.#lists = { ports: ports.value, hosts: hosts.value };
  }
}

const nameOf = (site) => (site.node ? `Node ${site.node.id}` : `Switch ${shortDpid(site.dpid)}`);

function factsOf({ node, switch: own, dpid, load }) {
  const master = (id) => (id == null ? "none" : `node ${id}`);
  const facts = [];
  if (node) {
    facts.push(["Role", node.role === "follower" ? `follower of ${master(node.master)}` : node.role]);
    facts.push(["Capacity", rate(node.capacity || null)], ["Neighbours", node.neighbours.length]);
  }
  facts.push(["Switch", dpid ? `${dpid}${own ? "" : ", not attached"}` : "none"]);
  if (own) facts.push(["Held by", master(own.master)], ["Load", rate(load)], ["Hosts", own.hosts]);
  return facts;
}

function farEnd(port, { links, siteOfSwitch }) {
  const isHere = (end) => end.switch === port.switch && end.port === port.port;
  const ends = links
    .filter(({ a, b }) => isHere(a) || isHere(b))
    .map(({ a, b, up }) => {
      const dpid = (isHere(a) ? b : a).switch;
      const name = nameOf(siteOfSwitch.get(dpid) ?? { dpid }).toLowerCase();
      return up ? name : `${name} (down)`;
    });
  if (ends.length) return ends.join(", ");
  return port.kind === "host" ? count(port.hosts, "host") : port.kind;
}

function fillTable(id, rows) {
  byId(id).hidden = rows.length === 0;
  syncRows(byId(id).tBodies[0], rows);
}
