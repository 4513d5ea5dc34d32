// Requests to the server. Addresses are relative, so they all carry the page's token.

export const $ = (id) => document.getElementById(id);

/** Text goes into the page only through this and `textContent`, so it is never read as markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function request(path, query = {}, body = undefined) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, body && post).catch(() => {
    throw new Error(`The server does not answer${body ? ", so that edit was not saved" : ""}. Start it again.`);
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const json = async (...all) => (await request(...all)).json();

let hiding;

export function complain(error) {
  Object.assign($("message"), { textContent: error.message, hidden: false });
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("message").hidden = true), 8000);
}

addEventListener("unhandledrejection", (event) => complain(event.reason));

/** Calls that come while `work` runs lead to one more run after it, and they all wait for that. */
export function coalesced(work) {
  let running = null;
  let again = false;
  return () => {
    again = true;
    return (running ??= (async () => {
      try {
        while (again) {
          again = false;
          await work();
        }
      } finally {
        running = null;
      }
    })());
  };
}
