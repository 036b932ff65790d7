import { openRealtime } from "./api.js";

const PIECE_SECONDS = 0.1;
const LAST_WORDS_MS = 10_000;
const TRANSCRIPTION = "conversation.item.input_audio_transcription";

/**
 * Sends the microphone's sound to the server, and gives `onText` all that has been heard so far.
 * The function that it returns ends the session. That gives a reply like one to `:predict`, or
 * null if any of the sound may have been missed.
 */
export function dictate(model, stream, onText) {
  // At the device's own rate, since Firefox connects a microphone to no other.
  const context = new AudioContext();
  const socket = openRealtime(model.name);
  const unsent = [];
  let samples = [];
  let text = "";
  let isEnding = false;
  let settle;
  const outcome = new Promise((resolve) => (settle = resolve));

  function send(event) {
    unsent.push(JSON.stringify(event));
    if (socket.readyState === WebSocket.OPEN) flush();
  }

  function flush() {
    for (const message of unsent.splice(0)) socket.send(message);
  }

  function sendSound() {
    const levels = Int16Array.from(samples, (sample) => 32767 * Math.max(-1, Math.min(1, sample)));
    samples = [];
    const audio = btoa(Array.from(new Uint8Array(levels.buffer), (byte) => String.fromCharCode(byte)).join(""));
    send({ type: "input_audio_buffer.append", audio });
  }

  async function listen() {
    await context.audioWorklet.addModule("microphone-worklet.js");
    const microphone = new AudioWorkletNode(context, "microphone", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    microphone.port.onmessage = ({ data }) => {
      if (isEnding) return;
      samples.push(...data);
      if (samples.length >= PIECE_SECONDS * context.sampleRate) sendSound();
    };
    context.createMediaStreamSource(stream).connect(microphone);
    await context.resume();
  }

  socket.onopen = flush;
  socket.onclose = () => settle(null);
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === `${TRANSCRIPTION}.delta`) onText((text += event.delta));
    if (event.type === "error") settle(null);
    if (event.type !== `${TRANSCRIPTION}.completed`) return;
    // A turn that the server ended by itself leaves out whatever is said after it.
    const reply = { model: model.name, version: model.version, predictions: [event.transcript], warnings: event.warnings };
    settle(isEnding && event.transcript ? reply : null);
  };
  const input = { format: { type: "audio/pcm", rate: context.sampleRate }, turn_detection: null };
  send({ type: "session.update", session: { type: "transcription", audio: { input } } });
  listen().catch(() => settle(null));
  outcome.then(() => {
    isEnding = true;
    socket.close();
    context.close();
  });

  return () => {
    isEnding = true;
    sendSound();
    send({ type: "input_audio_buffer.commit" });
    setTimeout(settle, LAST_WORDS_MS, null);
    return outcome;
  };
}
