// A colour for each domain. It suits both themes, and is never red, which means trouble.

const PALETTE = [
  "#3f83c9", "#dd8f2d", "#2fa183", "#9670cf", "#9aa32f",
  "#d274ae", "#35aec9", "#a47a58", "#5f68d6", "#5cb350",
];
const NO_DOMAIN = "#8d97a3";

const slots = new Map();

/** A master keeps its colour, and its heir usually finds the same one free. */
export function colourDomains(masters) {
  for (const master of slots.keys()) {
    if (!masters.includes(master)) slots.delete(master);
  }
  const taken = new Set(slots.values());
  let slot = 0;
  for (const master of masters.filter((it) => !slots.has(it))) {
    while (taken.has(slot)) slot += 1;
    slots.set(master, slot++);
  }
  return (master) => (slots.has(master) ? colourOfSlot(slots.get(master)) : NO_DOMAIN);
}

function colourOfSlot(slot) {
  return PALETTE[slot] ?? `hsl(${35 + ((slot * 107) % 280)}, 45%, ${slot % 2 ? 42 : 60}%)`;
}
