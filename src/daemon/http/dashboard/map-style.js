// How the map looks, in the page's theme, with as much text as the zoom leaves room for.

const CAPTIONS_FROM_ZOOM = 0.62;
const NAMES_FROM_ZOOM = 0.3;
// Cytoscape trims ordinary spaces from a label.
const BLANK = "\u200b";

export function mapStyle(zoom) {
  const page = getComputedStyle(document.documentElement);
  const theme = (name) => page.getPropertyValue(`--${name}`).trim();
  const pixels = (size) => size / zoom;
  const isNear = zoom >= CAPTIONS_FROM_ZOOM;
  const diameter = isNear ? pixels(32) : Math.min(pixels(24), 62);
  const masterDiameter = pixels(isNear ? 40 : 28);

  // A vertex has only one label, so blank lines centre the name and put the caption below it.
  const label = (vertex) => {
    const { name, caption, isMaster, isTroubled } = vertex.data();
    if (isNear) return [BLANK, name, caption || BLANK].join("\n");
    return zoom >= NAMES_FROM_ZOOM || isMaster || isTroubled || vertex.selected() ? name : "";
  };

  const rules = {
    node: {
      width: diameter,
      height: diameter,
      label,
      color: theme("ink"),
      "font-family": page.fontFamily.replaceAll('"', ""),
      "font-size": pixels(isNear ? 11.5 : 9),
      "line-height": 2.3,
      "text-wrap": isNear ? "wrap" : "none",
      "text-valign": "center",
      "background-color": "data(colour)",
      "background-opacity": "mapData(shade, 0, 1, 0.12, 0.55)",
      "border-color": "data(colour)",
      "border-width": pixels(isNear ? 1.5 : 1),
      "overlay-opacity": 0,
      // The fill is translucent, and links that pass behind it should not show.
      "underlay-color": theme("card"),
      "underlay-opacity": 1,
      "underlay-padding": 0,
      "underlay-shape": "ellipse",
    },
    "node[!hasSwitch]": { shape: "round-rectangle" },
    "node[!hasNode]": { "font-size": pixels(isNear ? 9.5 : 7), "line-height": 2.7 },
    "node[?isMaster]": {
      shape: "round-hexagon",
      width: masterDiameter * 1.1,
      height: masterDiameter,
      "font-size": pixels(isNear ? 12 : 11),
      "font-weight": "bold",
      "line-height": 2.55,
      "background-opacity": 0.7,
      "border-color": theme("ink"),
      "border-width": pixels(2),
      "z-index": 2,
    },
    "node[?isTroubled]": {
      color: theme("bad"),
      "background-opacity": 0.05,
      "border-color": theme("bad"),
      "border-style": "dashed",
      "border-width": pixels(2),
      "z-index": 1,
    },
    "node:selected": {
      "outline-color": theme("accent"),
      "outline-width": pixels(2.5),
      "outline-offset": pixels(3),
    },
    edge: {
      width: pixels(isNear ? 1.5 : 1),
      events: "no",
      "curve-style": "straight",
      "line-color": "data(colour)",
      "line-opacity": 0.45,
      "line-dash-pattern": [pixels(6), pixels(4)],
    },
    'edge[kind = "radio"]': { "line-style": "dashed" },
    'edge[kind = "peer"]': { "line-style": "dashed", "line-dash-pattern": [pixels(1.5), pixels(3)] },
    'edge[kind = "down"]': { "line-color": theme("bad"), "line-opacity": 0.8 },
  };
  return Object.entries(rules).map(([selector, style]) => ({ selector, style }));
}
