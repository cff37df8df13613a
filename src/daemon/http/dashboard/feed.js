// Reads the overview from whichever node answers.

import { Refusal, request } from "./api.js";

// A frozen node neither answers nor refuses, but then neither does a distant one for a while.
// So the next node is asked as well, and the first answer wins.
const HEAD_START_MS = 200;
const TIMEOUT_MS = 2500;
const NODES_PER_READ = 6;
const ACTION_TIMEOUT_MS = 15000;

const isLoopback = ({ hostname }) => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);

/** Another machine's loopback address would send the token to whatever listens on this one. */
function usableOrigin(url) {
  if (!url || !URL.canParse(url)) return null;
  const address = new URL(url);
  const isWeb = ["https:", location.protocol].includes(address.protocol);
  return isWeb && (isLoopback(location) || !isLoopback(address)) ? address.origin : null;
}

export class Feed {
  origin = location.origin;
  #others = [];
  #failedAt = new Map();
  #lastReadMs = 0;

  /** Fails only if none of the nodes that it tried answers: with a `Refusal`, if one gave any. */
  async read() {
    const started = performance.now();
    const { origin, overview } = await this.#firstAnswer(this.#candidates());
    this.#lastReadMs = origin === this.origin ? performance.now() - started : 0;
    this.origin = origin;
    this.#failedAt.delete(origin);
    const isGone = (node) => node.role === "unreachable";
    this.#others = overview.nodes
      .toSorted((one, other) => isGone(one) - isGone(other))
      .map((node) => usableOrigin(node.url))
      .filter(Boolean);
    return overview;
  }

  get(path) {
    return request(this.origin, path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  }

  /** Never repeated elsewhere: an action that went unanswered may still have been taken. */
  post(path, body) {
    return request(this.origin, path, { body, signal: AbortSignal.timeout(ACTION_TIMEOUT_MS) });
  }

  /** Those that failed longest ago come first, so that every node gets its turn. */
  #candidates() {
    const failedAt = (origin) => this.#failedAt.get(origin) ?? 0;
    const others = [...this.#others, location.origin].sort((a, b) => failedAt(a) - failedAt(b));
    return [...new Set([this.origin, ...others])].slice(0, NODES_PER_READ);
  }

  async #firstAnswer(origins) {
    const done = new AbortController();
    const attempts = [];
    const headStart = HEAD_START_MS + this.#lastReadMs;
    try {
      for (const origin of origins) {
        // It counts as failed until it wins, since a frozen node is given up before it times out.
        this.#failedAt.set(origin, performance.now());
        const signal = AbortSignal.any([done.signal, AbortSignal.timeout(TIMEOUT_MS)]);
        const attempt = request(origin, "overview", { signal }).then((overview) => {
          if (!Array.isArray(overview?.nodes)) throw new Error(`${origin} is not a Greylag node`);
          return { origin, overview };
        });
        attempts.push(attempt);
        const answer = await Promise.race([
          Promise.any(attempts).catch(() => null),
          attempt.catch(() => null),
          new Promise((resolve) => setTimeout(resolve, headStart)),
        ]);
        if (answer) return answer;
      }
      return await Promise.any(attempts);
    } catch ({ errors }) {
      const refusals = errors.filter((error) => error instanceof Refusal);
      throw refusals.find((refusal) => refusal.status === 401) ?? refusals[0] ?? errors[0];
    } finally {
      done.abort();
    }
  }
}
