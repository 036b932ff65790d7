// Keeps the app's own files, so that it opens without a connection. Predictions are never kept.
const CACHE = "milliner";
const FILES = [
  "./",
  "answer.js",
  "api.js",
  "app.js",
  "correction.js",
  "dictation.js",
  "dom.js",
  "form.js",
  "icon-192.png",
  "manifest.webmanifest",
  "microphone-worklet.js",
  "pictures.js",
  "reasons.js",
  "recorder.js",
  "style.css",
].map((file) => new URL(file, self.location).href);

self.addEventListener("install", (event) => {
  self.skipWaiting();
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(FILES)));
});

self.addEventListener("fetch", (event) => {
  if (FILES.includes(event.request.url)) event.respondWith(freshOrKept(event.request));
});

async function freshOrKept(request) {
  const cache = await caches.open(CACHE);
  const fresh = await fetch(request).catch(() => Response.error());
  if (!fresh.ok) return (await cache.match(request)) ?? fresh;
  await cache.put(request, fresh.clone());
  return fresh;
}
