// One request to one node, with the token if there is one.

const TOKEN_KEY = "greylag-token";

/** The node answered, and said no. The message is its own. */
export class Refusal extends Error {
  constructor(status, reason) {
    super(reason.trim() || `The node answered with status ${status}.`);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

export const keepToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

/** A request with a body is a POST. */
export async function request(origin, path, { body, signal }) {
  const headers = {};
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`;
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`${origin}/api/v1/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers,
    signal,
    redirect: "error",
  });
  const text = await response.text();
  if (!response.ok) throw new Refusal(response.status, text);
  return text ? JSON.parse(text) : null;
}
