import { dictate } from "./dictation.js";
import { element, fileButton } from "./dom.js";

// A shorter press is a tap, which records until the next one.
const HOLD_MS = 400;
const IDLE = "Hold to record";

/** Hold to record. A keyboard or a screen reader starts and stops it with a click each. */
export function recorder(model, { ask, showWords, complain, leaving }) {
  const button = element("button", { class: "record", "aria-pressed": false }, IDLE);
  let state = "idle"; // then "asking" for the microphone, then "recording"
  let media, pressedAt;

  async function start() {
    state = "asking";
    // Before the microphone, so that it is ready for the first word.
    const live = model.input.kind === "speech" ? dictation(model, showWords()) : null;
    try {
      const stream = await microphone(model);
      await live?.listen(stream);
      if (leaving.aborted) {
        live?.cancel();
        return release(stream);
      }
      // The recording is made all the same: it is sent if dictation fails, and with a correction.
      media = record(stream, (clip) => {
        const heard = live?.finish();
        show("idle");
        if (!leaving.aborted) ask(clip, { heard });
      });
      show("recording");
    } catch (error) {
      live?.cancel();
      show("idle");
      complain(explanation(error));
    }
  }

  function show(next) {
    state = next;
    button.setAttribute("aria-pressed", state === "recording");
    button.textContent = state === "recording" ? "Recording…" : IDLE;
  }

  const stop = () => media?.state === "recording" && media.stop();
  const toggle = () => (state === "idle" ? start() : stop());
  button.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    button.setPointerCapture(event.pointerId);
    pressedAt = event.timeStamp;
    toggle();
  });
  button.addEventListener("pointerup", (event) => event.timeStamp - pressedAt > HOLD_MS && stop());
  button.addEventListener("pointercancel", stop);
  button.addEventListener("click", (event) => event.detail === 0 && toggle());
  button.addEventListener("contextmenu", (event) => event.preventDefault());
  leaving.addEventListener("abort", stop);

  return element(
    "div",
    { class: "stack" },
    button,
    element("p", { class: "hint" }, "Or tap to start, and tap again to stop."),
    fileButton("Choose a recording", { accept: "audio/*" }, ask),
  );
}

/** Null in a browser that cannot. */
function dictation(...given) {
  try {
    return dictate(...given);
  } catch {
    return null;
  }
}

function microphone(model) {
  // Noise suppression helps speech, and would remove what a sound classifier listens for.
  const speech = model.input.kind !== "audio";
  const audio = { noiseSuppression: speech, autoGainControl: speech, echoCancellation: false };
  return navigator.mediaDevices.getUserMedia({ audio });
}

function record(stream, onClip) {
  const media = new MediaRecorder(stream);
  const pieces = [];
  media.addEventListener("dataavailable", (event) => pieces.push(event.data));
  media.addEventListener("stop", () => {
    release(stream);
    onClip(new Blob(pieces));
  });
  media.start();
  return media;
}

function release(stream) {
  for (const track of stream.getTracks()) track.stop();
}

function explanation(error) {
  if (!window.isSecureContext) {
    return "Browsers give the microphone only to HTTPS pages and localhost. Choose a recording instead.";
  }
  if (error.name === "NotAllowedError") {
    return "The microphone was denied. Allow it in this site's settings, or choose a recording.";
  }
  if (error.name === "NotFoundError") return "This device has no microphone.";
  return `The microphone cannot be used: ${error.message}`;
}
