// Polls the fleet, and hands each overview to the views.

import { Details } from "./details.js";
import { Domains } from "./domains.js";
import { showFailovers } from "./failovers.js";
import { Feed } from "./feed.js";
import { describeFleet } from "./fleet.js";
import { Header } from "./header.js";
import { Latency } from "./latency.js";
import { askForToken } from "./login.js";
import { NodeTable } from "./nodes.js";
import { Stations } from "./station.js";
import { Topology } from "./topology.js";

const POLL_MS = 250;

const feed = new Feed();
const header = new Header();
const selectable = [new NodeTable(select), new Topology(select), new Details(feed, () => select(null))];
const views = [new Domains(feed), new Latency(), new Stations(feed), { show: showFailovers }, ...selectable];

function select(key) {
  for (const view of selectable) view.select(key);
}

function show(overview) {
  const fleet = describeFleet(overview);
  for (const view of views) view.show(fleet);
  // Last, so that a page which could not be drawn is not called live.
  header.show(fleet, feed.origin);
}

async function poll() {
  try {
    await feed.read().then(show, async (error) => {
      header.showFailure(error);
      if (error.status === 401) await askForToken();
    });
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

poll();
