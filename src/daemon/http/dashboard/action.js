// A form that asks the fleet to do something, and says what came of it.

import { Refusal } from "./api.js";
import { setText } from "./dom.js";

const SUCCESS_SHOWN_MS = 8000;

/** `act` resolves to the sentence to show. */
export function onAction(form, act) {
  const output = form.querySelector("output");
  const button = form.querySelector("button");
  let clearing;
  const say = (outcome, text) => {
    clearTimeout(clearing);
    output.className = outcome;
    setText(output, text);
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    // A button that is really disabled would lose the keyboard's focus.
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    say("quiet", "Asking…");
    try {
      say("good", await act());
      clearing = setTimeout(() => say("", ""), SUCCESS_SHOWN_MS);
    } catch (error) {
      const unanswered = "The node did not answer. It may still have acted.";
      say("bad", error instanceof Refusal ? `Refused: ${error.message}` : unanswered);
    } finally {
      button.ariaDisabled = "false";
    }
  };
}
