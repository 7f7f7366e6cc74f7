// Requests to the server. Whatever goes wrong becomes an Error whose message a reader can be shown.

const PATIENCE = 120_000;

export const address = (path, query) => `${path}?${new URLSearchParams(query)}`;

export async function send(method, path, body, patience = PATIENCE) {
  const options = { method, signal: AbortSignal.timeout(patience) };
  if (body) {
    options.headers = { "Content-Type": "application/json" };
    options.body = JSON.stringify(body);
  }
  let response;
  try {
    response = await fetch(path, options);
  } catch (cause) {
    throw new Error("the server doesn't answer", { cause });
  }
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(typeof detail === "string" ? detail : response.statusText);
  }
  return response;
}

export async function call(method, path, body, patience) {
  const response = await send(method, path, body, patience);
  return response.json();
}

export const get = (path, query = {}) => call("GET", address(path, query));
