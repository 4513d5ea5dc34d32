// Connects the controls that both pages share to the player.

import { $, pause, showError } from "./api.js";
import { pressControl } from "./keys.js";
import { placeInAddress, placeInWords } from "./places.js";

const PLAY_MS = 100;
const ZOOM_STEP = 1.5;
const LONG_STEP_FRAMES = 10;

/** Makes the buttons, sliders, search field and keys of base.html work. */
export function connectControls(player) {
  connectTime(player);
  connectDisplay(player);
  connectSearch(player);
  $("position").onchange = player.refresh;
  $("undo").onclick = () => player.undoOrRedo("undo");
  $("redo").onclick = () => player.undoOrRedo("redo");
  // A control that kept the focus would take the arrow keys for itself.
  addEventListener("change", (event) => {
    if (!event.target.matches("[type=search]")) event.target.blur();
  });
  addEventListener("beforeunload", (event) => {
    if (player.isSaving) event.preventDefault();
  });
  addEventListener("keydown", pressControl);
}

function connectTime(player) {
  const stepOf = (event) => (event.shiftKey ? LONG_STEP_FRAMES : 1);
  $("back").onclick = (event) => player.go(player.frame - stepOf(event));
  $("forward").onclick = (event) => player.go(player.frame + stepOf(event));
  $("frame").oninput = () => player.go($("frame").valueAsNumber);
  $("follow").onchange = () => {
    if ($("follow").checked) player.go(player.state.newest, true);
  };

  let playback = null;
  const setPlayback = (token) => {
    playback = token;
    $("play").textContent = token ? "Pause" : "Play";
  };
  $("play").onclick = async () => {
    if (playback) return setPlayback(null);
    const thisPlayback = Symbol("playback");
    setPlayback(thisPlayback);
    if (player.frame === player.state.newest) await player.go(0);
    while (playback === thisPlayback) {
      if (player.frame === player.state.newest) return setPlayback(null);
      await Promise.all([player.go(player.frame + 1), pause(PLAY_MS)]);
    }
  };
}

function connectDisplay(player) {
  const setContrast = (anew) => player.pictures.setSliders(player.frame, anew).then(player.load);
  $("channel").onchange = () => setContrast(false);
  $("auto").onclick = () => setContrast(true);
  for (const slider of [$("black"), $("white")]) {
    slider.oninput = () => {
      player.pictures.readSliders();
      player.load();
    };
  }
  $("tails").oninput = player.load;
  $("outlines").onchange = () => player.paint();
  $("zoom-in").onclick = () => player.stage.zoom(ZOOM_STEP);
  $("zoom-out").onclick = () => player.stage.zoom(1 / ZOOM_STEP);
  $("fit").onclick = () => player.stage.fit(player.state.bounds);

  const stepPlane = (step) => {
    $("plane").valueAsNumber += step;
    $("plane").dispatchEvent(new Event("change"));
    return player.load();
  };
  $("plane").oninput = player.load;
  $("plane-down").onclick = () => stepPlane(-1);
  $("plane-up").onclick = () => stepPlane(1);
}

function connectSearch(player) {
  const search = $("search");
  $("find").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await player.goTo(placeInWords(search.value, player.positionNames()));
      search.value = "";
      search.blur();
    } catch (error) {
      showError(error);
      search.select();
    }
  };
  search.onclick = () => search.focus();
  search.addEventListener("keyup", (event) => {
    if (event.key === "Escape") search.blur();
  });
  addEventListener("hashchange", (event) => player.goTo(placeInAddress(event.newURL)).catch(showError));
}
