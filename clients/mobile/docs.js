import { call } from "./api.js";
import { element } from "./dom.js";

function route(path, method, operation) {
  const title = element("code", {}, `${method.toUpperCase()} ${path}`);
  const parts = [element("summary", {}, title, element("p", {}, operation.summary))];
  const content = operation.requestBody?.content ?? {};
  const [body] = Object.values(content);
  const reply = operation.responses[200];
  const answer = reply.content?.["application/json"].schema;
  if (operation.description) parts.push(element("p", {}, operation.description));
  if (body) {
    const { instances, labels } = body.schema.properties;
    const schema = instances && !labels ? instances.items : body.schema;
    parts.push(fields(`Request: ${Object.keys(content).join(", ")}`, schema));
  }
  parts.push(answer ? fields(reply.description, answer) : element("p", {}, reply.description));
  if (body?.example) parts.push(trial(path, body.example));
  return element("details", { class: "card" }, ...parts);
}

function fields(caption, { properties, required }) {
  const rows = Object.entries(properties).map(([name, schema]) => {
    const notes = [typeOf(schema), required.includes(name) ? "" : "optional", schema.description];
    const cells = [element("code", {}, name), notes.filter(Boolean).join(". ")];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  });
  return element("table", {}, element("caption", {}, caption), ...rows);
}

function typeOf(schema) {
  if (schema.enum) return schema.enum.slice(0, 20).join(" | ");
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (schema.properties) return `{${Object.keys(schema.properties).join(", ")}}`;
  return [schema.type ?? "any"].flat().join(" or ");
}

function trial(path, example) {
  const attributes = { rows: 10, spellcheck: false, "aria-label": "Request body" };
  const text = element("textarea", attributes, JSON.stringify(example, null, 2));
  const output = element("pre", { "aria-live": "polite" });
  const send = async () => {
    const headers = { "Content-Type": "application/json" };
    output.textContent = await call(`.${path}`, { method: "POST", headers, body: text.value }).then(
      (reply) => JSON.stringify(reply, null, 2),
      (failure) => failure.message,
    );
  };
  return element("div", { class: "stack" }, text, element("button", { onclick: send }, "Send"), output);
}

const main = document.querySelector("main");
try {
  for (const [path, methods] of Object.entries((await call("openapi.json")).paths)) {
    main.append(...Object.entries(methods).map((entry) => route(path, ...entry)));
  }
} catch (failure) {
  main.append(element("p", { class: "problem", role: "alert" }, failure.message));
}
