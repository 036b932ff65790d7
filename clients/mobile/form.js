import { element } from "./dom.js";

const LONGEST_MENU = 50;

/** A field for each of the model's columns, filled in with its example. */
export function form(model, { ask }) {
  const { columns } = model.input;
  const fields = columns.map(field);
  const submit = (event) => {
    event.preventDefault();
    ask(Object.fromEntries(columns.map((column, n) => [column.name, valueOf(column, fields[n])])));
  };
  const labelled = columns.map((column, n) => {
    const notes = [unitOf(column), column.optional && "optional"].filter(Boolean).join(", ");
    const title = notes ? `${column.name} (${notes})` : column.name;
    const label = element("label", { for: fields[n].id }, title);
    const span = column.type === "text" ? { class: "whole" } : {};
    return element("div", span, label, fields[n], ...suggestions(column, fields[n]));
  });
  return element(
    "form",
    { class: "stack", onsubmit: submit },
    element("div", { class: "pair" }, ...labelled),
    element("button", {}, "Predict"),
  );
}

/** For an imported ONNX model, whose input has no form: one example as JSON. */
export function jsonForm(model, { ask, complain }) {
  const text = element("textarea", { id: "json", rows: 6, spellcheck: false });
  const inputs = model.input.tensors.map((t) => `${t.name} ${t.datatype} [${t.shape}]`).join("; ");
  const submit = (event) => {
    event.preventDefault();
    try {
      ask(JSON.parse(text.value));
    } catch (error) {
      complain(`That is not JSON: ${error.message}`);
    }
  };
  return element(
    "form",
    { class: "stack", onsubmit: submit },
    element("div", {}, element("label", { for: "json" }, `One example as JSON: ${inputs}`), text),
    element("button", {}, "Predict"),
  );
}

const UNITS = { "time of day": "seconds since midnight", duration: "seconds" };

function unitOf({ type, unit, spelling = {}, example }) {
  if (type === "number") return spelling.percent ? "%" : (UNITS[unit] ?? unit ?? spelling.currency);
  if (type !== "date" || !isTimed(example) || spelling.timezone === "local") return null;
  return spelling.timezone?.replace("local", "UTC") ?? "UTC";
}

function isTimed(example) {
  return /\d[T ]\d/.test(example);
}

function field(column, number) {
  // Not `name`: a column called "submit" or "append" would replace that method of the form.
  const shared = { id: `field-${number}`, "data-field": column.name };
  const categories = column.categories ?? [];
  let example = String(column.example ?? "");
  let made;
  if (column.type === "number") {
    made = element("input", { ...shared, type: "number", step: "any" });
    if (column.spelling?.percent && example) example = Number((100 * example).toPrecision(12));
  } else if (column.type === "date") {
    const timed = isTimed(example);
    made = element("input", { ...shared, type: timed ? "datetime-local" : "date", step: "any" });
    example = example.slice(0, 19);
  } else if (column.type === "text") {
    made = element("textarea", { ...shared, class: "prose", rows: 4, dir: "auto" });
  } else if (categories.length > LONGEST_MENU || !categories.length || column.other) {
    // No menu would do, since there are too many values or some are not listed.
    made = element("input", { ...shared, list: `choices-${number}` });
  } else {
    const options = categories.map((value) => element("option", { value }, value));
    made = element("select", shared, element("option", { value: "" }, "(unknown)"), ...options);
  }
  made.value = example;
  return made;
}

function suggestions(column, input) {
  if (!input.hasAttribute("list")) return [];
  const options = (column.categories ?? []).map((value) => element("option", { value }));
  return [element("datalist", { id: input.getAttribute("list") }, ...options)];
}

function valueOf(column, input) {
  if (input.value === "") return null;
  if (column.spelling?.percent) return `${input.valueAsNumber}%`;
  return column.type === "number" ? input.valueAsNumber : input.value;
}
