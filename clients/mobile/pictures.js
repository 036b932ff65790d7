import { element, fileButton } from "./dom.js";

const SIDE = 280;
const PEN = 18;

export function photo(model, { ask }) {
  const preview = element("img", { class: "photo", alt: "The chosen photo", hidden: "" });
  // Some browsers cannot show a format, such as HEIC, that the server reads.
  preview.addEventListener("load", () => (preview.hidden = false));
  const choose = (file) => {
    URL.revokeObjectURL(preview.src);
    preview.hidden = true;
    preview.src = URL.createObjectURL(file);
    ask(file);
  };
  const accept = "image/*";
  const buttons = element(
    "div",
    { class: "pair" },
    fileButton("Take a photo", { accept, capture: "environment" }, choose, ""),
    fileButton("Pick a photo", { accept }, choose),
  );
  return element("div", { class: "stack" }, preview, buttons);
}

/** A pad that asks after every stroke. */
export function drawing(model, { ask, clear }) {
  const label = "Drawing pad. If you cannot draw, choose a picture below.";
  const pad = element("canvas", { width: SIDE, height: SIDE, role: "img", "aria-label": label });
  const ink = pad.getContext("2d");
  Object.assign(ink, { fillStyle: "white", lineWidth: PEN, lineCap: "round", lineJoin: "round" });
  const wipe = () => ink.fillRect(0, 0, SIDE, SIDE);
  wipe();

  let last = null;
  function lineTo(event) {
    const scale = SIDE / pad.clientWidth;
    const point = [event.offsetX * scale, event.offsetY * scale];
    ink.beginPath();
    ink.moveTo(...(last ?? point));
    ink.lineTo(...point);
    ink.stroke();
    last = point;
  }
  pad.addEventListener("pointerdown", (event) => {
    if (!event.isPrimary) return;
    pad.setPointerCapture(event.pointerId);
    lineTo(event);
  });
  pad.addEventListener("pointermove", (event) => last && event.isPrimary && lineTo(event));
  pad.addEventListener("lostpointercapture", (event) => {
    if (!event.isPrimary) return;
    last = null;
    pad.toBlob((picture) => ask(picture, { stay: true }));
  });

  const startAgain = () => {
    wipe();
    clear();
  };
  const buttons = element(
    "div",
    { class: "pair" },
    element("button", { onclick: startAgain }, "Clear"),
    fileButton("Use a picture", { accept: "image/*" }, ask),
  );
  return element("div", { class: "stack" }, pad, buttons);
}
