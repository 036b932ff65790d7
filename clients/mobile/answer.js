import { element } from "./dom.js";

const MOST_BARS = 5;
const NO_SPEECH = "No speech was heard.";
const NOT_SURE = "Not sure";
const WARNINGS = {
  unseen_category: "was rare or never seen in training, so it counts as unknown",
  unexpected_missing: "is missing, which it never was in training",
  out_of_range: "is far outside what training saw, so the answer is a guess",
  unknown_field: "is not one of the model's fields, and some of those are absent",
  unfamiliar_input: "is unlike the training examples, so the answer is a guess",
  text_cut: "is too long, so only its start was read",
  other_language: "is partly in another language, which is left out or misread",
  low_confidence: "was hard to make out, so check the words",
};

export function answerCard(model, reply, milliseconds) {
  if (reply.warnings?.some(({ code }) => code === "no_speech")) {
    return element("div", { class: "card" }, element("p", { class: "prediction" }, NO_SPEECH));
  }
  const heard = (reply.transcripts ?? []).map((said) => element("q", { dir: "auto" }, said));
  const isUnfamiliar = reply.warnings?.some(({ code }) => code === "unfamiliar_input");
  const answer = headline(model, reply.predictions[0]);
  const text = isUnfamiliar ? NOT_SURE : answer;
  const size = text.length > 24 ? "prediction long" : "prediction";
  const warnings = (reply.warnings ?? []).map(({ field, code }) =>
    element("p", { class: "warning" }, `${field} ${WARNINGS[code] ?? code}.`),
  );
  const source = `${reply.model}, version ${reply.version}, in ${Math.round(milliseconds)} ms`;
  return element(
    "div",
    { class: "card" },
    ...heard,
    element("p", { class: size, dir: "auto" }, text),
    ...(!isUnfamiliar && reply.intervals?.[0].every(Number.isFinite) ? [range(reply.intervals[0], reply.coverage)] : []),
    ...(reply.probabilities && !isUnfamiliar ? [bars(reply.classes, reply.probabilities[0])] : []),
    ...warnings,
    ...(isUnfamiliar ? [element("p", { class: "hint", dir: "auto" }, `Best guess: ${answer}`)] : []),
    element("p", { class: "hint" }, source),
  );
}

function headline(model, prediction) {
  switch (model.output.task) {
    case "classification":
      return String(prediction);
    case "transcription":
      return prediction || "Not understood.";
    case "multilabel":
      return prediction.join(", ") || "No label applies.";
    case "regression": {
      const digits = Math.abs(prediction) < 1e5 ? { maximumSignificantDigits: 5 } : { maximumFractionDigits: 0 };
      return prediction?.toLocaleString(undefined, digits) ?? "No finite answer.";
    }
    default:
      return JSON.stringify(prediction).slice(0, 2000);
  }
}

// Both ends go to the second digit of the width, and outwards, so the range still holds the answer.
function range([low, high], coverage) {
  const places = Math.min(Math.max(1 - Math.floor(Math.log10(high - low)), 0), 20);
  const shown = (end, roundingMode) => end.toLocaleString(undefined, { maximumFractionDigits: places, roundingMode });
  const text = `${shown(low, "floor")} to ${shown(high, "ceil")}, ${Math.round(100 * coverage)}% of the time`;
  return element("p", { class: "interval" }, text);
}

function bars(classes, probabilities) {
  const ranked = classes.map((label, n) => [String(label), probabilities[n]]);
  ranked.sort((a, b) => b[1] - a[1]);
  const rows = ranked.slice(0, MOST_BARS).map(([label, probability]) => {
    const fill = element("span");
    fill.style.width = `${100 * probability}%`;
    return element(
      "li",
      {},
      element("span", { dir: "auto" }, label),
      element("span", {}, ` ${(100 * probability).toFixed(1)}%`),
      element("span", { class: "track", "aria-hidden": true }, fill),
    );
  });
  return element("ul", { class: "bars", role: "list", "aria-label": "Probabilities" }, ...rows);
}
