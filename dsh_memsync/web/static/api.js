// Calls the routes. A failure is an Error with the server's own words, and the HTTP status if there was one.
import { t } from "./language.js";

const PREFIX = "/api/local-memory/";
let writes = 0;

async function call(route, options) {
  let response;
  try {
    response = await fetch(PREFIX + route, options);
  } catch {
    throw new Error(t("lost"));
  }
  const answer = await response.json();
  if (response.ok) return answer;
  const message = response.status === 401 ? t("lost") : answer.error;
  throw Object.assign(new Error(message), { status: response.status });
}

// An answer that a write overtook would put old text back into an editor, so it is asked for again.
export async function get(route, query = {}) {
  for (;;) {
    const before = writes;
    const answer = await call(`${route}?${new URLSearchParams(query)}`);
    if (before === writes) return answer;
  }
}

// For a POST that changes nothing.
export function ask(route, body) {
  const headers = { "Content-Type": "application/json" };
  return call(route, { method: "POST", headers, body: JSON.stringify(body) });
}

export async function post(route, body = {}) {
  try {
    return await ask(route, body);
  } finally {
    writes += 1;
  }
}
