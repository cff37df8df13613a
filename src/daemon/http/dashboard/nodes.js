// The table of nodes, which also lists the switches that have no node of their own.

import { byId, fill, fromTemplate, setText, syncChildren } from "./dom.js";
import { ABSENT, rate, shortDpid } from "./format.js";

const ROLES = ["master", "lost", "unreachable", "leaving", "follower"];
// Rows that are sorted by load would otherwise change places at every poll.
const RESORT_INTERVAL_MS = 3000;

const SORT_KEYS = {
  node: (site) => site.node?.id,
  role: (site) => site.node && ROLES.indexOf(site.node.role),
  master: (site) => masterOf(site),
  load: (site) => -site.load,
  capacity: (site) => site.node && -site.node.capacity,
  lead: (site) => site.node?.lead,
  switch: (site) => site.dpid,
};
const LARGEST_FIRST = ["load", "capacity"];

const masterOf = (site) => (site.node ?? site.switch).master;
const roleOf = (site) => site.node?.role ?? "switch";

/** A number is a node's id. Other words may be part of its role, its lead or its dpid. */
function matches(site, word) {
  if (/^[1-9]\d{0,4}$/.test(word)) return site.node?.id === Number(word);
  const texts = [roleOf(site), site.node?.lead, site.dpid, site.dpid && shortDpid(site.dpid)];
  return texts.some((text) => text?.includes(word));
}

export class NodeTable {
  #body = byId("nodes").querySelector("tbody");
  #fleet = null;
  #column = "node";
  #isReversed = false;
  #ranks = new Map();
  #sortedAt = -Infinity;
  #selected = null;

  constructor(onSelect) {
    byId("filter").oninput = () => this.#draw();
    for (const header of byId("nodes").querySelectorAll("th")) {
      header.onclick = () => this.#sortBy(header);
    }
    this.#body.onclick = ({ target }) => onSelect(target.closest("tr")?.dataset.key);
    this.#body.onkeydown = (event) => this.#moveFocus(event);
  }

  show(fleet) {
    this.#fleet = fleet;
    const isInUse = this.#body.matches(":hover, :focus-within");
    const isDue = performance.now() - this.#sortedAt > RESORT_INTERVAL_MS && !isInUse;
    if (isDue || fleet.sites.some((site) => !this.#ranks.has(site.key))) this.#sort();
    this.#draw();
  }

  select(key) {
    this.#selected = key;
    this.#draw();
  }

  #sortBy(header) {
    this.#isReversed = header.dataset.sort === this.#column && !this.#isReversed;
    this.#column = header.dataset.sort;
    for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
    const descends = this.#isReversed !== LARGEST_FIRST.includes(this.#column);
    header.setAttribute("aria-sort", descends ? "descending" : "ascending");
    if (this.#fleet) this.#sort();
    this.#draw();
  }

  #sort() {
    const direction = this.#isReversed ? -1 : 1;
    const sorted = this.#fleet.sites.toSorted((...sites) => {
      const [a, b] = sites.map(SORT_KEYS[this.#column]);
      return (a == null) - (b == null) || direction * ((a > b) - (a < b));
    });
    this.#ranks = new Map(sorted.map((site, rank) => [site.key, rank]));
    this.#sortedAt = performance.now();
  }

  #draw() {
    if (!this.#fleet) return;
    const words = byId("filter").value.toLowerCase().split(/[\s,]+/).filter(Boolean);
    const shown = this.#fleet.sites
      .filter((site) => words.length === 0 || words.some((word) => matches(site, word)))
      .sort((a, b) => this.#ranks.get(a.key) - this.#ranks.get(b.key));
    setText(byId("nodes-shown"), words.length ? `${shown.length} of ${this.#fleet.sites.length}` : "");
    syncChildren(this.#body, shown, {
      key: (site) => site.key,
      create: () => fromTemplate("node-row"),
      update: (row, site) => this.#fillRow(row, site),
    });
    // The table is one stop for Tab, however long it is. The arrow keys move within it.
    if (!this.#body.querySelector('[tabindex="0"]')) {
      this.#body.querySelector("button")?.setAttribute("tabindex", 0);
    }
  }

  #fillRow(row, site) {
    fill(row, {
      node: site.node?.id ?? shortDpid(site.dpid),
      role: roleOf(site),
      master: masterOf(site) ?? ABSENT,
      load: rate(site.load),
      capacity: rate(site.node?.capacity || null),
      lead: site.node?.lead ?? ABSENT,
      switch: site.dpid ?? ABSENT,
    });
    if (row.dataset.role !== roleOf(site)) row.dataset.role = roleOf(site);
    row.classList.toggle("selected", site.key === this.#selected);
    row.style.setProperty("--domain", this.#fleet.colourOf(masterOf(site)));
  }

  #moveFocus(event) {
    const row = event.target.closest("tr");
    const next = {
      ArrowDown: row.nextElementSibling,
      ArrowUp: row.previousElementSibling,
      Home: this.#body.firstElementChild,
      End: this.#body.lastElementChild,
    }[event.key]?.querySelector("button");
    if (!next) return;
    event.preventDefault();
    this.#body.querySelector('[tabindex="0"]').tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  }
}
