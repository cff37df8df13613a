// The top of the page: the totals, where the data comes from, and whether it can be believed.

import { Refusal } from "./api.js";
import { byId, setText } from "./dom.js";
import { age, count } from "./format.js";

const STALE_AFTER_MS = 1500;
const TICK_MS = 250;

export class Header {
  #heardAt = performance.now();
  #source = null;
  #failure = null;

  constructor() {
    setInterval(() => this.#showFreshness(), TICK_MS);
  }

  show(fleet, origin) {
    this.#heardAt = performance.now();
    this.#source = `node ${fleet.node} at ${new URL(origin).host}`;
    this.#failure = null;
    const unreachable = fleet.nodes.filter((node) => node.role === "unreachable").length;
    const totals = [
      count(fleet.nodes.length, "node") + (unreachable ? ` (${unreachable} unreachable)` : ""),
      count(fleet.switches.length, "switch", "switches"),
      count(fleet.links.length, "link"),
      count(fleet.hosts, "host"),
      count(fleet.rules, "rule"),
    ];
    setText(byId("totals"), totals.join(" · "));
    this.#showFreshness();
  }

  showFailure(error) {
    this.#failure = error;
  }

  #showFreshness() {
    const silence = performance.now() - this.#heardAt;
    const isStale = silence > STALE_AFTER_MS;
    document.body.classList.toggle("stale", isStale);
    byId("stale").hidden = !isStale;
    byId("totals").hidden = isStale;
    if (this.#source) setText(byId("source"), `${isStale ? "Last read" : "Live"} from ${this.#source}`);
    if (!isStale) return;
    const reason = this.#failure instanceof Refusal ? `Refused: ${this.#failure.message}` : "No node answers.";
    setText(byId("stale-reason"), reason);
    setText(byId("stale-age"), this.#source ? `This data is stale: ${age(silence / 1000)} old.` : "");
  }
}
