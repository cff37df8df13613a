// The map. It moves only when the picture no longer fits the network, or when it is asked to.

import cytoscape from "./cytoscape-3.35.1.min.js";
import { byId } from "./dom.js";
import { edges, vertices } from "./graph.js";
import { HOP, distance, layOut } from "./layout.js";
import { mapStyle } from "./map-style.js";

const MARGIN = 44;
const CLOSEST_FIT = 2.4;
const ZOOM_STEP = 1.4;
const LONGEST_NEW_LINK = 2 * HOP;
// A fleet that is starting finds new links at every poll.
const ARRANGE_DELAY_MS = 1000;
const RESTYLE_DELAY_MS = 60;

export class Topology {
  #map = cytoscape({
    container: byId("map"),
    style: mapStyle(1),
    minZoom: 0.03,
    maxZoom: 4,
    boxSelectionEnabled: false,
  });
  // Both outlive what they describe, so that a link or a switch that comes back moves nothing.
  #positions = new Map();
  #knownEdges = new Set();
  #dragged = new Set();
  #followsFleet = true;
  #arrangeTimer = null;
  #restyleTimer = null;

  constructor(onSelect) {
    const map = this.#map;
    map.on("tap", ({ target }) => onSelect(target === map ? null : target.id()));
    map.on("dragfree", "node", ({ target }) => {
      this.#dragged.add(target.id());
      this.#positions.set(target.id(), { ...target.position() });
    });
    map.on("dragpan scrollzoom pinchzoom", () => (this.#followsFleet = false));
    map.on("resize", () => this.#followsFleet && this.#fit());
    map.on("zoom", () => {
      clearTimeout(this.#restyleTimer);
      this.#restyleTimer = setTimeout(() => this.#restyle(), RESTYLE_DELAY_MS);
    });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#restyle());
    byId("zoom-in").onclick = () => this.#zoomBy(ZOOM_STEP);
    byId("zoom-out").onclick = () => this.#zoomBy(1 / ZOOM_STEP);
    byId("fit").onclick = () => this.#fit();
    byId("arrange").onclick = () => {
      this.#dragged.clear();
      this.#followsFleet = true;
      this.#arrange();
    };
  }

  show(fleet) {
    byId("no-switches").hidden = fleet.switches.length > 0;
    const isFirst = this.#positions.size === 0;
    const wanted = [...vertices(fleet), ...edges(fleet)];
    const ids = new Set(wanted.map((data) => data.id));
    let isOutgrown = false;
    this.#map.batch(() => {
      this.#map.elements().filter((element) => !ids.has(element.id())).remove();
      for (const data of wanted) {
        const element = this.#map.getElementById(data.id);
        if (element.empty()) {
          const fits = data.source ? this.#addEdge(data) : this.#addVertex(data);
          isOutgrown ||= !fits;
        } else if (Object.entries(data).some(([name, value]) => element.data(name) !== value)) {
          element.data(data);
        }
      }
    });
    if (isFirst) this.#arrange();
    else if (isOutgrown) this.#arrangeTimer ??= setTimeout(() => this.#arrange(), ARRANGE_DELAY_MS);
  }

  select(key) {
    this.#map.nodes(":selected").unselect();
    if (!key) return;
    const vertex = this.#map.getElementById(key).select();
    if (vertex.empty()) return;
    const { x1, x2, y1, y2 } = this.#map.extent();
    const { x, y } = vertex.position();
    if (x < x1 || x > x2 || y < y1 || y > y2) this.#map.center(vertex);
  }

  /** Returns whether it has a place already. If not, it stays unseen until it is given one. */
  #addVertex(data) {
    const position = this.#positions.get(data.id);
    const vertex = this.#map.add({ data, position: { x: 0, y: 0, ...position } });
    if (!position) vertex.style("display", "none");
    return Boolean(position);
  }

  /** Returns whether the picture can stay as it is. */
  #addEdge(data) {
    const edge = this.#map.add({ data });
    const length = distance(edge.source().position(), edge.target().position());
    const isNew = !this.#knownEdges.has(data.id);
    this.#knownEdges.add(data.id);
    // Peer edges follow the master, and a failover should move nothing.
    return !isNew || data.kind === "peer" || length <= LONGEST_NEW_LINK;
  }

  #arrange() {
    clearTimeout(this.#arrangeTimer);
    this.#arrangeTimer = null;
    const all = this.#map.nodes().sort((a, b) => a.id().localeCompare(b.id(), "en", { numeric: true }));
    if (all.empty()) return;
    const indices = new Map(all.map((vertex, index) => [vertex.id(), index]));
    const ends = (edge) => [edge.source(), edge.target()].map((end) => indices.get(end.id()));
    const aspect = this.#map.width() / this.#map.height() || 1;
    const points = layOut(all.length, this.#map.edges().map(ends), aspect);
    for (const [id, index] of indices) {
      if (!this.#dragged.has(id)) this.#positions.set(id, points[index]);
    }
    all.positions((vertex) => ({ ...this.#positions.get(vertex.id()) })).removeStyle("display");
    if (this.#followsFleet) this.#fit();
  }

  /** Cytoscape's own fit measures the vertices, whose size here depends on the zoom. */
  #fit() {
    this.#followsFleet = true;
    const points = this.#map.nodes().map((vertex) => vertex.position());
    if (points.length === 0) return;
    const [across, down] = [["x", this.#map.width()], ["y", this.#map.height()]].map(([axis, room]) => {
      const values = points.map((point) => point[axis]);
      const [least, most] = [Math.min(...values), Math.max(...values)];
      return { room, middle: (least + most) / 2, zoom: (room - 2 * MARGIN) / (most - least || 1) };
    });
    const zoom = Math.max(this.#map.minZoom(), Math.min(CLOSEST_FIT, across.zoom, down.zoom));
    const offset = ({ room, middle }) => room / 2 - middle * zoom;
    this.#map.viewport({ zoom, pan: { x: offset(across), y: offset(down) } });
    this.#restyle();
  }

  #zoomBy(factor) {
    this.#followsFleet = false;
    const middle = { x: this.#map.width() / 2, y: this.#map.height() / 2 };
    const renderedPosition = this.#map.nodes(":selected")[0]?.renderedPosition() ?? middle;
    this.#map.zoom({ level: this.#map.zoom() * factor, renderedPosition });
  }

  #restyle() {
    clearTimeout(this.#restyleTimer);
    this.#map.style().fromJson(mapStyle(this.#map.zoom())).update();
  }
}
