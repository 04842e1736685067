// Tells whether the person is using the page, during which nothing should move away from under them.

const settleMilliseconds = 3000;

let lastInput = Number.NEGATIVE_INFINITY;

// The scroll event is left out, because the browser also fires it when a refresh changes the page's height.
for (const type of ["pointermove", "pointerdown", "touchmove", "wheel", "keydown"]) {
  addEventListener(type, noteInput, { passive: true });
}

/** @returns {void} */
function noteInput() {
  lastInput = performance.now();
}

/** @returns {string} why the order is held, as a hint for the person; empty if it is not */
export function whyOrderIsHeld() {
  if (getSelection()?.isCollapsed === false) return "The order is paused while text is selected.";
  if (performance.now() - lastInput < settleMilliseconds) return "The order is paused while you use the page.";
  return "";
}
