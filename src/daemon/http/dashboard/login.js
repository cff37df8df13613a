// Asks for the API's token.

import { hasToken, keepToken } from "./api.js";
import { byId, setText } from "./dom.js";

/** Resolves when the dialog closes, with a token or without. */
export function askForToken() {
  const [dialog, field] = [byId("login"), byId("token")];
  setText(byId("login-refusal"), hasToken() ? "The token was refused." : "");
  dialog.querySelector("form").onsubmit = () => keepToken(field.value.trim());
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      field.value = "";
      resolve();
    };
  });
}
