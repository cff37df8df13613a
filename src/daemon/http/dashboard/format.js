// Numbers and times, as people read them.

export const ABSENT = "–";

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export function rate(perSecond) {
  if (perSecond == null) return ABSENT;
  return `${compact.format(Math.round(perSecond)).replace("K", "k")}/s`;
}

export function duration(seconds) {
  if (seconds == null) return ABSENT;
  if (seconds < 0.9995e-3) return `${threeDigits.format(seconds * 1e6)} µs`;
  if (seconds < 0.9995) return `${threeDigits.format(seconds * 1e3)} ms`;
  return `${threeDigits.format(seconds)} s`;
}

export function age(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export const clock = (unixSeconds) => timeOfDay.format(unixSeconds * 1000);

export const count = (number, one, many = `${one}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

export const shortDpid = (dpid) => `0x${dpid.replace(/^0+(?=.)/, "")}`;
