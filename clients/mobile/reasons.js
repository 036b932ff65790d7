import { element } from "./dom.js";

const MOST_BARS = 6;

/** Bars for what raised and lowered the answer in `card`, if `why` is from the same version. */
export function addReasons(card, reply, why) {
  const [{ of, base, contributions, words = {} }] = why.explanations;
  const texts = Object.values(words).flatMap(Object.entries).map(([word, share]) => [`“${word}”`, share]);
  const columns = Object.entries(contributions);
  const reasons = (columns.length === 1 && texts.length ? texts : [...columns, ...texts])
    .filter(([, share]) => share)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    .slice(0, MOST_BARS);
  if (why.version !== reply.version || reasons.length === 0) return;

  const style = of === null ? { maximumSignificantDigits: 3 } : { style: "percent", maximumFractionDigits: 1 };
  const rows = reasons.map(([name, share]) => {
    const fill = element("span", { class: share < 0 ? "lowers" : "raises" });
    fill.style.width = `${(50 * Math.abs(share)) / Math.abs(reasons[0][1])}%`;
    return element(
      "li",
      {},
      element("span", { dir: "auto" }, name),
      element("span", {}, ` ${share.toLocaleString(undefined, { ...style, signDisplay: "always" })}`),
      element("span", { class: "track", "aria-hidden": true }, fill),
    );
  });
  const subject = of === null ? "the answer" : `the chance of ${of}`;
  card.lastElementChild.before(
    element("p", { class: "hint", dir: "auto" }, `What moved ${subject} from its usual ${base.toLocaleString(undefined, style)}:`),
    element("ul", { class: "reasons", role: "list", "aria-label": "Reasons" }, ...rows),
  );
}
