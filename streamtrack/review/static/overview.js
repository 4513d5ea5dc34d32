// The overview of a run's positions, with their grades and how far each has been reviewed.

import { $, element, json } from "./api.js";

/** `onPick` is given the name of the position that is clicked. */
export async function showOverview(onPick) {
  $("overview-rows").replaceChildren(element("tr", {}, element("td", { colSpan: 4 }, "Reading the grades…")));
  $("overview").showModal();
  const positions = await json("overview");
  $("overview-rows").replaceChildren(...positions.map((position) => rowOf(position, onPick)));
}

function rowOf({ position, grade, reason, edits }, onPick) {
  const pick = () => {
    $("overview").close();
    onPick(position);
  };
  return element(
    "tr",
    { onclick: pick },
    element("td", {}, element("button", {}, position)),
    element("td", { className: grade }, grade),
    element("td", {}, `${edits}`),
    element("td", {}, reason),
  );
}
