// Places a graph so that distance on the screen follows distance in hops. It is stress
// minimisation by stochastic gradient descent, seeded, so every node draws the same picture.

export const HOP = 100;

const ROUNDS = 30;
const CLEARANCE = 0.8;
const MOST_STRETCH = 1.8;

/** `edges` are pairs of indices, and `aspect` is the width over the height to aim for. */
export function layOut(size, edges, aspect) {
  const random = seededRandom();
  const points = Array.from({ length: size }, () => ({ x: random(), y: random() }));
  const pairs = pairsWithHops(size, edges).map(([a, b, hops]) => [points[a], points[b], hops]);
  const widest = pairs.reduce((most, [, , hops]) => Math.max(most, hops), 1);
  for (let round = 0; round < ROUNDS; round++) {
    const step = widest ** 2 * (0.05 / widest ** 2) ** (round / (ROUNDS - 1));
    shuffle(pairs, random);
    for (const [a, b, hops] of pairs) pull(a, b, hops, Math.min(1, step / hops ** 2));
  }
  layFlat(points);
  stretch(points, aspect);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [a, b] of pairs) if (distance(a, b) < CLEARANCE) pull(a, b, CLEARANCE, 1);
  }
  return points.map(({ x, y }) => ({ x: x * HOP, y: y * HOP }));
}

export const distance = (a, b) => Math.sqrt((a.x - b.x) ** 2 + (a.y - b.y) ** 2);

function pairsWithHops(size, edges) {
  const neighbours = Array.from({ length: size }, () => []);
  for (const [a, b] of edges) {
    neighbours[a].push(b);
    neighbours[b].push(a);
  }
  const unconnected = Math.max(1.3, 0.75 * Math.sqrt(size));
  const pairs = [];
  for (let from = 0; from < size; from++) {
    // A Map is iterated in order of insertion, so it is its own queue.
    const hops = new Map([[from, 0]]);
    for (const [vertex, far] of hops) {
      for (const next of neighbours[vertex]) if (!hops.has(next)) hops.set(next, far + 1);
    }
    for (let to = 0; to < from; to++) pairs.push([from, to, hops.get(to) ?? unconnected]);
  }
  return pairs;
}

function pull(a, b, wanted, strength) {
  const apart = distance(a, b) || 1e-9;
  const share = (strength * (apart - wanted)) / (2 * apart);
  const [dx, dy] = [(a.x - b.x) * share, (a.y - b.y) * share];
  a.x -= dx;
  a.y -= dy;
  b.x += dx;
  b.y += dy;
}

/** Centres the points, and turns their long axis horizontal with the first on the upper left. */
function layFlat(points) {
  const mean = (value) => points.reduce((sum, point) => sum + value(point), 0) / points.length;
  const move = (to) => points.forEach((point) => Object.assign(point, to(point)));
  const centre = { x: mean(({ x }) => x), y: mean(({ y }) => y) };
  move(({ x, y }) => ({ x: x - centre.x, y: y - centre.y }));
  const angle = Math.atan2(mean(({ x, y }) => 2 * x * y), mean(({ x, y }) => x * x - y * y)) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  move(({ x, y }) => ({ x: x * cos + y * sin, y: y * cos - x * sin }));
  const first = { ...points[0] };
  move(({ x, y }) => ({ x: first.x > 0 ? -x : x, y: first.y > 0 ? -y : y }));
}

function stretch(points, aspect) {
  if (aspect < 1) points.forEach((point) => Object.assign(point, { x: point.y, y: point.x }));
  const [long, short] = aspect < 1 ? ["y", "x"] : ["x", "y"];
  const extent = (axis) => 1 + 2 * Math.max(...points.map((point) => Math.abs(point[axis])));
  const wanted = (Math.max(aspect, 1 / aspect) * extent(short)) / extent(long);
  const factor = Math.min(MOST_STRETCH, Math.max(1, wanted));
  for (const point of points) point[long] *= factor;
}

function shuffle(items, random) {
  for (let last = items.length - 1; last > 0; last--) {
    const other = Math.floor(random() * (last + 1));
    [items[last], items[other]] = [items[other], items[last]];
  }
}

function seededRandom() {
  let state = 20240229;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}
