// Requests to the server, and small helpers for the page. Addresses are relative, so they all carry the page's token.

const MESSAGE_MS = 8000;

/** The page's element with this id. */
export const $ = (id) => document.getElementById(id);

/** Makes an element. Text goes into the page only through this and `textContent`, so it is never read as markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Limits a number to a range. */
export const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);

/** Resolves after so many milliseconds. */
export const pause = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** Sends a GET, or with a body a POST. It throws an error with the server's own words if that refuses. */
export async function request(path, query = {}, body = undefined) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(`${path}?${new URLSearchParams(query)}`, body ? post : {});
  } catch {
    throw new Error(`The server does not answer${body ? ", so that edit was not saved" : ""}. Start it again.`);
  }
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** Sends a request, and reads its answer as JSON. */
export async function json(path, query, body) {
  const response = await request(path, query, body);
  return response.json();
}

let messageTimer;

/** Shows an error's message over the movie for a few seconds. */
export function showError(error) {
  $("message").textContent = error.message;
  $("message").hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("message").hidden = true), MESSAGE_MS);
}

addEventListener("unhandledrejection", (event) => showError(event.reason));

/** Wraps `work` so that calls which come while it runs lead to one more run after it. They all wait for that. */
export function coalesced(work) {
  let running = null;
  let isWantedAgain = false;

  async function runWhileWanted() {
    try {
      while (isWantedAgain) {
        isWantedAgain = false;
        await work();
      }
    } finally {
      running = null;
    }
  }

  return () => {
    isWantedAgain = true;
    running ??= runWhileWanted();
    return running;
  };
}
