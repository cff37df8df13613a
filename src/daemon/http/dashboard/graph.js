// What the map shows: a vertex for each site, and the edges between them.

import { isTroubled, keyOfNode } from "./fleet.js";
import { rate, shortDpid } from "./format.js";

// On a flat network every node is every other's neighbour, which says nothing. Past this mean
// number of neighbours, a node with no switch is tied to its master instead.
const DENSE_NEIGHBOURS = 8;
const SHADES = 5;
// Below this load a switch is pale even if it is the busiest.
const LIGHT_LOAD = 20;

export function vertices(fleet) {
  const busiest = Math.max(LIGHT_LOAD, ...fleet.switches.map((it) => it.load));
  return fleet.sites.map((site) => {
    const isMaster = site.node?.role === "master";
    const load = site.switch ? rate(site.switch.load) : "";
    return {
      id: site.key,
      name: site.node ? String(site.node.id) : nameOfSwitch(site.dpid),
      caption: isTroubled(site.node) ? site.node.role : load,
      colour: fleet.colourOf(isMaster ? site.node.id : site.master),
      shade: Math.round((SHADES * (site.switch?.load ?? 0)) / busiest) / SHADES,
      isMaster,
      isTroubled: isTroubled(site.node),
      hasNode: Boolean(site.node),
      hasSwitch: Boolean(site.switch),
    };
  });
}

function nameOfSwitch(dpid) {
  const name = shortDpid(dpid);
  return name.length <= 5 ? name : `…${name.slice(-3)}`;
}

/** Parallel links are one edge, which is up if any of them is. */
export function edges(fleet) {
  const found = new Map();
  const add = (one, other, kind) => {
    if (!one || !other || one === other) return;
    const [source, target] = [one.key, other.key].sort();
    const id = `${source}~${target}`;
    const colour = fleet.colourOf(one.master === other.master ? one.master : null);
    if (!found.has(id) || (found.get(id).kind === "down" && kind !== "peer")) {
      found.set(id, { id, source, target, kind, colour });
    }
  };
  for (const { a, b, up, radio } of fleet.links) {
    const kind = radio ? "radio" : "wire";
    add(fleet.siteOfSwitch.get(a.switch), fleet.siteOfSwitch.get(b.switch), up ? kind : "down");
  }
  const sites = new Map(fleet.sites.map((site) => [site.key, site]));
  const neighbours = fleet.nodes.reduce((sum, node) => sum + node.neighbours.length, 0);
  const isDense = neighbours > DENSE_NEIGHBOURS * fleet.nodes.length;
  for (const site of fleet.sites.filter((it) => it.node && !it.switch)) {
    const drawn = isDense ? [site.node.master] : site.node.neighbours.map((it) => it.node);
    for (const id of drawn) add(site, sites.get(keyOfNode(id)), "peer");
  }
  return [...found.values()];
}
