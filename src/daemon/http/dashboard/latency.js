// Flow-setup latency at the slowest master, and a chart of its last minute on a log scale.

import { byId, setText, syncChildren } from "./dom.js";
import { duration } from "./format.js";

const WINDOW_SECONDS = 60;
const SAMPLE_SECONDS = 1;
const GAP_SECONDS = 3;
const PLOT = { left: 52, right: 399, top: 7, bottom: 77 };
const MOST_TICKS = 4;
const LEAST_SECONDS = 1e-7;

export class Latency {
  #samples = [];

  show({ domains, failovers, now }) {
    const readings = domains.map(({ master }) => master.flow_setup).filter(Boolean);
    const worst = (field) => (readings.length ? Math.max(...readings.map((it) => it[field])) : null);
    // The browser's clock, since the nodes' clocks need not agree with each other.
    const sample = { at: performance.now() / 1000, p50: worst("p50_seconds"), p99: worst("p99_seconds") };
    if (sample.at - (this.#samples.at(-1)?.at ?? -Infinity) < SAMPLE_SECONDS) return;
    this.#samples = [...this.#samples.filter(({ at }) => sample.at - at <= WINDOW_SECONDS), sample];

    setText(byId("p50"), duration(sample.p50));
    setText(byId("p99"), duration(sample.p99));
    const note = readings.length > 1 ? `slowest of ${readings.length} masters` : "";
    setText(byId("latency-note"), readings.length ? note : "no flows yet");
    this.#draw(failovers.map(({ at }) => now - at).filter((age) => age <= WINDOW_SECONDS));
  }

  #draw(failoverAges) {
    const now = this.#samples.at(-1).at;
    const samples = this.#samples.filter(({ p50 }) => p50 !== null);
    const power = (seconds) => Math.log10(Math.max(LEAST_SECONDS, seconds));
    const powers = samples.length ? samples.flatMap(({ p50, p99 }) => [p50, p99]).map(power) : [-5, -3];
    const low = Math.floor(Math.min(...powers));
    const high = Math.max(low + 1, Math.ceil(Math.max(...powers)));
    const x = (age) => PLOT.right - (Math.max(0, age) / WINDOW_SECONDS) * (PLOT.right - PLOT.left);
    const y = (exponent) => PLOT.bottom - ((exponent - low) / (high - low)) * (PLOT.bottom - PLOT.top);

    for (const series of ["p50", "p99"]) {
      const steps = samples.map((sample, index) => {
        const isJoined = sample.at - samples[index - 1]?.at < GAP_SECONDS;
        const point = `${x(now - sample.at)} ${y(power(sample[series]))}`;
        return isJoined ? `L${point}` : `M${point}h0`;
      });
      byId(`latency-${series}`).setAttribute("d", steps.join(""));
    }
    const marks = failoverAges.map((age) => `M${x(age)} ${PLOT.top}V${PLOT.bottom}`);
    byId("latency-failovers").setAttribute("d", marks.join(""));
    const stride = Math.ceil((high - low + 1) / MOST_TICKS);
    const decades = [];
    for (let exponent = high; exponent >= low; exponent -= stride) decades.push(exponent);
    drawScale(decades.map((exponent) => ({ y: y(exponent), text: duration(10 ** exponent) })));
  }
}

function drawScale(ticks) {
  const scale = byId("latency-scale");
  const element = (tag) => document.createElementNS(scale.namespaceURI, tag);
  syncChildren(scale, ticks, {
    create: () => {
      const [tick, line, label] = ["g", "path", "text"].map(element);
      line.setAttribute("d", `M${PLOT.left} 0H${PLOT.right}`);
      label.setAttribute("x", PLOT.left - 6);
      tick.append(line, label);
      return tick;
    },
    update: (tick, { y, text }) => {
      tick.setAttribute("transform", `translate(0 ${y})`);
      setText(tick.lastChild, text);
    },
  });
}
