// Where answers come from: the page itself, or else its server.

import { byId } from "./dom.js";

const embedded = JSON.parse(byId("answers").textContent);

export class ServerStopped extends Error {
  constructor() {
    super("The server has stopped. Start it again, and open the address that it prints.");
  }
}

async function request(name, options) {
  const stopped = (error) => Promise.reject(error.name === "AbortError" ? error : new ServerStopped());
  const response = await fetch(name, options).catch(stopped);
  const text = await response.text().catch(stopped);
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}

// Rejects once `signal` is aborted, so that a late answer is never shown.
export async function ask(name, signal) {
  const answer = await (embedded ? embedded[name] : request(name, { signal }));
  signal?.throwIfAborted();
  return answer;
}

export function tell(name, data) {
  return request(name, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(data) });
}

// Shows an error in the page's #problem.
export function complain(error) {
  if (error.name === "AbortError") return;
  Object.assign(byId("problem"), { textContent: error.message, hidden: false });
}
