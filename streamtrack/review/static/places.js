// Places in a run: as typed into the search field, and as kept in the page's address.
// A place has any of: position, track, frame, x, y, z and zoom.

const NUMBERS = ["track", "frame", "x", "y", "z", "zoom"];
const SHORT_NAMES = { t: "track", id: "track", f: "frame" };
/** What bare numbers mean, by how many there are. Three are in the order that `evaluate` prints. */
const BARE_NUMBERS = { 1: ["track"], 2: ["x", "y"], 3: ["frame", "x", "y"] };
const NUMBER = /-?\d+(?:\.\d+)?/g;
const NAMED_NUMBER = /([a-z]+)[\s=:]*(-?\d+(?:\.\d+)?)/g;
const SAVE_EVERY_MS = 100; // browsers refuse to change an address much more often

/** The place in the part of an address that follows the #. */
export function placeInAddress(address) {
  const fields = new URLSearchParams(address.split("#")[1] ?? "");
  const place = fields.has("position") ? { position: fields.get("position") } : {};
  for (const name of NUMBERS) {
    const value = Number.parseFloat(fields.get(name));
    if (Number.isFinite(value)) place[name] = value;
  }
  return place;
}

/** The place that a search names. It throws if the words cannot be read. */
export function placeInWords(words, positions) {
  const text = words.trim();
  if (text.includes("#")) return placeInAddress(text);
  const position = text.replace(/^position\s+/i, "");
  const isBareNumber = position === text && /^\d+$/.test(text);
  if (positions.includes(position) && !isBareNumber) return { position };
  const numbers = (text.match(NUMBER) ?? []).map(Number);
  const named = [...text.toLowerCase().matchAll(NAMED_NUMBER)].map(([, name]) => SHORT_NAMES[name] ?? name);
  const names = named.length ? named : BARE_NUMBERS[numbers.length];
  const isClear = names?.length === numbers.length && names.every((name) => NUMBERS.includes(name));
  if (!isClear || names.includes("x") !== names.includes("y")) {
    throw new Error("Type a track such as 12, a position's name, or a place such as: frame 67 x 421 y 579");
  }
  return Object.fromEntries(names.map((name, index) => [name, numbers[index]]));
}

let unsaved = null;
let isResting = false;

/** Makes the page's address name this place, so that a reload or a copy of it leads here. */
export function keepInAddress(place) {
  unsaved = place;
  if (isResting) return;
  const hash = `#${new URLSearchParams(unsaved)}`;
  unsaved = null;
  if (hash === location.hash) return;
  history.replaceState(null, "", hash);
  isResting = true;
  setTimeout(() => {
    isResting = false;
    if (unsaved) keepInAddress(unsaved);
  }, SAVE_EVERY_MS);
}
