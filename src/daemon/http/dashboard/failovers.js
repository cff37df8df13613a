// The timeline of changes of master, newest first.

import { byId, fill, fromTemplate, syncChildren } from "./dom.js";
import { age, clock, count, duration } from "./format.js";

const MOST_SHOWN = 100;
const FAULTS = {
  silent: "The master fell silent",
  gone: "The master ended",
  unreached: "The master lost a switch",
};
const MOVES = {
  start: "No master before",
  handover: "Handed over",
  placement: "Moved to a better place",
  overload: "Split by load",
  controller: "The master's controller failed",
  switchover: "The station switched over",
};

export function showFailovers({ failovers, now }) {
  byId("no-failovers").hidden = failovers.length > 0;
  syncChildren(byId("failovers").querySelector("ol"), failovers.slice(0, MOST_SHOWN), {
    key: ({ term, from, to }) => `${term} ${from} ${to}`,
    create: () => fromTemplate("failover-row"),
    update: (row, { at, from, to, cause, why, switches, outage_ms }) => {
      const facts = [FAULTS[cause] ?? MOVES[cause] ?? cause];
      if (switches) facts.push(count(switches, "switch", "switches"));
      if (outage_ms != null) facts.push(`${duration(outage_ms / 1000)} outage`);
      fill(row, {
        change: from == null ? `Node ${to} elected` : `Node ${from} → node ${to}`,
        time: `${clock(at)} · ${age(now - at)} ago`,
        facts: facts.join(" · "),
        why,
      });
      row.classList.toggle("fault", cause in FAULTS);
    },
  });
}
