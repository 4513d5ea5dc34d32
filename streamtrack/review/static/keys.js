// Keyboard shortcuts. A key works the control that names it in `data-key`, where capitals stand for Shift.

const LIST_KEYS = ["ArrowUp", "ArrowDown", "Enter"];
const NUMBER_KEYS = [...LIST_KEYS, ..."0123456789", "Backspace", "Delete"];

/** Whether the control that has the focus needs this key for itself. */
function isTyping(target, key) {
  if (target.matches("select")) return LIST_KEYS.includes(key);
  if (target.matches("[type=number]")) return NUMBER_KEYS.includes(key);
  return target.matches("[type=search]") || Boolean(target.closest("dialog"));
}

function controlOf(key) {
  return [...document.querySelectorAll("[data-key]")].find((control) => control.dataset.key.split(" ").includes(key));
}

/** Handles a key by clicking its control. */
export function pressControl(event) {
  const typed = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const key = typed === " " ? "Space" : typed;
  const isBrowsersKey = event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key));
  if (isBrowsersKey || isTyping(event.target, key)) return;
  const control = (event.shiftKey && controlOf(key.toUpperCase())) || controlOf(key);
  if (!control) return;
  event.preventDefault();
  event.target.blur();
  // A key that is held down must not accept or delete one thing after another.
  if (control.disabled || (event.repeat && !key.startsWith("Arrow"))) return;
  control.dispatchEvent(new MouseEvent("click", { shiftKey: event.shiftKey }));
}
