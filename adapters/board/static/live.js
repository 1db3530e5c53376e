import { morph } from "./morph.js";

const connection = document.getElementById("connection");

function show(state, label) {
  connection.className = state;
  connection.textContent = label;
}

// listen keeps a stream open while the tab is visible, since a browser allows a host only six.
// It returns a function that ends that.
function listen(url, handlers) {
  let source;
  let ended = false;
  const connect = () => {
    source?.close();
    if (ended || document.hidden) return;
    source = new EventSource(url());
    source.onopen = () => show("on", "Live");
    source.onerror = ({ target }) => {
      show("off", "Reconnecting…");
      if (target.readyState === EventSource.CLOSED) setTimeout(connect, 3000);
    };
    for (const [name, handle] of Object.entries(handlers)) source.addEventListener(name, handle);
  };
  document.addEventListener("visibilitychange", connect);
  connect();
  return () => {
    ended = true;
    source.close();
    show("", "");
  };
}

export function followPage() {
  const page = document.body.dataset;
  if (!page.live) return;
  let wanted = page.version;
  let busy = false;
  const refresh = async () => {
    if (busy) return;
    busy = true;
    const asked = wanted;
    try {
      const response = await fetch(page.refresh || location.href);
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!response.ok) throw new Error(fresh.querySelector("h1")?.textContent);
      if (!page.refresh) document.title = fresh.title;
      inPlace(() => morph(document.getElementById("live"), fresh.getElementById("live")));
      page.version = asked;
      if (connection.className === "stale") show("on", "Live");
    } catch {
      page.version = "";
      if (connection.className !== "off") show("stale", "Out of date");
    }
    busy = false;
    if (wanted !== asked) refresh();
  };
  listen(() => page.live, {
    message: ({ data }) => {
      wanted = data;
      if (wanted !== page.version) refresh();
    },
  });
  // Ages grow, and files change, without a new version.
  setInterval(() => document.hidden || refresh(), 30_000);
}

// inPlace keeps what the reader is looking at where it is, though things above it grow.
function inPlace(change) {
  const inView = (node) => node.getBoundingClientRect().top >= 0 && node.getBoundingClientRect().top < innerHeight && node.offsetHeight > 0;
  const anchor = scrollY > 0 && [document.activeElement, ...document.querySelectorAll("#live [id]")].find(inView);
  const top = anchor && anchor.getBoundingClientRect().top;
  change();
  if (anchor && anchor.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

export function followTranscript() {
  const transcript = document.getElementById("transcript");
  if (!transcript?.dataset.follow) return;
  const url = new URL(transcript.dataset.follow, location.href);
  const stop = listen(() => url, {
    message: ({ data, lastEventId }) => {
      const atEnd = innerHeight + scrollY >= document.documentElement.scrollHeight - 40;
      transcript.append(JSON.parse(data));
      url.searchParams.set("from", lastEventId);
      if (atEnd) scrollTo(0, document.documentElement.scrollHeight);
    },
    end: () => {
      stop();
      Object.assign(document.getElementById("following"), { className: "tag", textContent: "Ended" });
    },
  });
}
