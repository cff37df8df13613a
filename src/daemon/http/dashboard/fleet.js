// The overview, joined up for the views. A site is a node with its own switch, or either alone.

import { colourDomains } from "./colours.js";

export const isTroubled = (node) => node?.role === "lost" || node?.role === "unreachable";

export function describeFleet(overview) {
  const sites = findSites(overview);
  const masters = overview.nodes.filter((node) => node.role === "master");
  const colourOf = colourDomains(masters.map((master) => master.id));
  return {
    ...overview,
    sites,
    colourOf,
    siteOfSwitch: new Map(sites.filter((site) => site.dpid).map((site) => [site.dpid, site])),
    domains: masters.map((master) => ({
      master,
      members: overview.nodes.filter((node) => node.master === master.id && !isTroubled(node)),
      switches: overview.switches.filter((it) => it.master === master.id),
    })),
  };
}

export const keyOfNode = (id) => `node-${id}`;

function findSites({ nodes, switches }) {
  const unowned = new Map(switches.map((it) => [it.dpid, it]));
  const sites = nodes.map((node) => {
    const own = unowned.get(node.switch);
    unowned.delete(node.switch);
    const master = (own ?? node).master;
    return { key: keyOfNode(node.id), node, switch: own, dpid: node.switch, master, load: node.load };
  });
  for (const [dpid, it] of unowned) {
    sites.push({ key: `switch-${dpid}`, switch: it, dpid, master: it.master, load: it.load });
  }
  return sites;
}
