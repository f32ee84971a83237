// Calls to the JSON API. The token is kept in the browser's storage, which no other site or port can read.

const KEY = "drover-token";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function call(method, route, body) {
  const headers = { Authorization: `Bearer ${localStorage.getItem(KEY) ?? ""}` };
  const unanswered = () => Promise.reject(new Refusal(503, "the controller does not answer"));
  const response = await fetch(`api/v1/${route}`, { method, headers, body: body && JSON.stringify(body) }).catch(unanswered);
  const answer = await response.json().catch(unanswered);
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

export const get = (route, parameters) => call("GET", parameters ? `${route}?${new URLSearchParams(parameters)}` : route);

export async function signIn(secret) {
  localStorage.setItem(KEY, (await call("POST", "session", { secret })).token);
}

export const signOut = () => localStorage.removeItem(KEY);

export const hasToken = () => localStorage.getItem(KEY) !== null;
