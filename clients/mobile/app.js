import { answerCard } from "./answer.js";
import { listModels, predict, savedKey, saveKey } from "./api.js";
import { correction } from "./correction.js";
import { element } from "./dom.js";
import { form, jsonForm } from "./form.js";
import { drawing, photo } from "./pictures.js";
import { addReasons } from "./reasons.js";
import { recorder } from "./recorder.js";

const LAST_MODEL = "milliner.model";
const PANELS = { table: form, speech: recorder, audio: recorder, image: photo, tensors: jsonForm };

const byId = (id) => document.getElementById(id);
let models = [];
let panel = new AbortController();
// Only the latest question's answer is shown, in whatever order the replies come.
let latest = 0;

async function loadModels() {
  clear();
  try {
    models = await listModels();
  } catch (failure) {
    fail(failure);
    if (failure.status !== 401) {
      byId("result").append(element("button", { onclick: loadModels }, "Try again"));
    }
    return;
  }
  byId("model").replaceChildren(...models.map(({ name }) => element("option", {}, name)));
  byId("chooser").hidden = byId("input").hidden = models.length === 0;
  if (models.length === 0) return complain("This server has no model for you yet.");
  const remembered = models.findIndex(({ name }) => name === localStorage.getItem(LAST_MODEL));
  byId("model").selectedIndex = Math.max(remembered, 0);
  showModel();
}

function showModel() {
  const model = models[byId("model").selectedIndex];
  localStorage.setItem(LAST_MODEL, model.name);
  panel.abort();
  panel = new AbortController();
  clear();
  const make = model.input.fit === "ink" ? drawing : PANELS[model.input.kind];
  const actions = { ask: (...given) => ask(model, ...given), showWords, clear, complain, leaving: panel.signal };
  const panels = make === form && model.takes_recordings ? [form, recorder] : [make];
  byId("input").replaceChildren(...panels.map((each) => each(model, actions)));
}

/** Makes room for words as they are spoken, and gives what shows them. */
function showWords() {
  clear();
  const question = latest;
  const words = element("p", { class: "prediction long", dir: "auto" });
  return (text) => {
    words.textContent = text;
    if (question === latest) byId("result").replaceChildren(element("div", { class: "card" }, words));
  };
}

/**
 * With `stay`, the page does not scroll to the answer, since a finger is still at work.
 * `heard` promises dictation's reply, or null. Its words stay in view until then.
 */
async function ask(model, body, { stay = false, heard = null } = {}) {
  if (!heard) clear();
  const [question, started] = [latest, performance.now()];
  byId("result").append(element("p", { class: "hint" }, "Asking…"));
  try {
    const reply = (await heard) ?? (await predict(model.name, body));
    if (question !== latest) return;
    const card = answerCard(model, reply, performance.now() - started);
    byId("result").replaceChildren(card, ...(model.takes_feedback ? correction(model, body, reply) : []));
    if (!stay) byId("result").scrollIntoView({ block: "nearest" });
    // The answer stands even if its reasons fail to come.
    if (model.explains && !(body instanceof Blob)) {
      predict(model.name, body, "explain").then((why) => addReasons(card, reply, why), () => {});
    }
  } catch (failure) {
    if (question === latest) fail(failure);
  }
}

function clear() {
  latest += 1;
  byId("problem").replaceChildren();
  byId("result").replaceChildren();
  for (const field of document.querySelectorAll("[aria-invalid]")) {
    field.removeAttribute("aria-invalid");
  }
}

function complain(message) {
  clear();
  byId("problem").append(element("p", { class: "problem" }, message));
  byId("problem").scrollIntoView({ block: "nearest" });
}

function fail(failure) {
  complain(failure.message);
  if (failure.status === 401) showKeyForm(true);
  for (const field of document.querySelectorAll("[data-field]")) {
    if (field.dataset.field === failure.field) field.setAttribute("aria-invalid", true);
  }
}

function showKeyForm(shown) {
  byId("key-form").hidden = !shown;
  byId("key-toggle").setAttribute("aria-expanded", shown);
  byId("key").value = savedKey();
  byId(shown ? "key" : "key-toggle").focus();
}

function showConnection() {
  byId("offline").hidden = navigator.onLine;
}

byId("model").addEventListener("change", showModel);
byId("key-toggle").addEventListener("click", () => showKeyForm(byId("key-form").hidden));
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  saveKey(byId("key").value);
  showKeyForm(false);
  loadModels();
});
window.addEventListener("offline", showConnection);
window.addEventListener("online", () => {
  showConnection();
  if (models.length === 0) loadModels();
});

showConnection();
loadModels();
// A browser refuses this where it does not trust the certificate; the app then works online only.
navigator.serviceWorker?.register("worker.js").catch(() => {});
