// Each master with its load, and the form that hands it over.

import { onAction } from "./action.js";
import { byId, fill, fromTemplate, setText, syncChildren } from "./dom.js";
import { count, rate } from "./format.js";

export class Domains {
  #from = byId("handover-from");
  #to = byId("handover-to");
  #domains = [];

  constructor(feed) {
    this.#from.onchange = () => this.#offerHeirs();
    onAction(byId("handover"), async () => {
      const [from, to] = [this.#from, this.#to].map((select) => Number(select.value) || null);
      const answer = await feed.post("handover", { from, to });
      return `Handed over to node ${answer.to}.`;
    });
  }

  show({ domains, colourOf }) {
    this.#domains = domains;
    byId("no-master").hidden = domains.length > 0;
    syncChildren(byId("domains").querySelector("ul"), domains, {
      key: ({ master }) => master.id,
      create: () => fromTemplate("domain-row"),
      update: (row, domain) => fillRow(row, domain, colourOf(domain.master.id)),
    });
    this.#from.hidden = domains.length < 2;
    offer(this.#from, domains.map(({ master }) => [master.id, `From node ${master.id}`]));
    this.#offerHeirs();
  }

  #offerHeirs() {
    const domain = this.#domains.find(({ master }) => master.id === Number(this.#from.value));
    const heirs = domain?.members.filter((node) => node !== domain.master) ?? [];
    offer(this.#to, [["", "To best node"], ...heirs.map(({ id }) => [id, `To node ${id}`])]);
  }
}

function fillRow(row, { master, members, switches }, colour) {
  const carried = master.carried ?? 0;
  const isOverloaded = carried > master.capacity;
  fill(row, {
    master: `Master ${master.id}`,
    size: isOverloaded
      ? `overloaded, ${count(members.length, "node")}`
      : `${count(members.length, "node")}, ${count(switches.length, "switch", "switches")}`,
    load: `${rate(carried).replace("/s", "")} of ${rate(master.capacity)}`,
  });
  row.classList.toggle("overloaded", isOverloaded);
  row.style.setProperty("--domain", colour);
  row.style.setProperty("--share", Math.min(1, carried / master.capacity || 0).toFixed(3));
}

function offer(select, choices) {
  syncChildren(select, choices, {
    key: ([value]) => value,
    create: ([value]) => new Option("", value),
    update: (option, [, text]) => setText(option, text),
  });
}
