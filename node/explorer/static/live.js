// Keeps a page current by asking for it again. The node renders and escapes it, and holds the
// request until there is a new block or a second has passed.
import { morph } from "./morph.js";

const ANSWER_MS = 4000;
const REST_MS = 200;
const RETRY_MS = 1000;
const STILL_AFTER_TAB_MS = 2000;

const page = document.getElementById("page");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let tabbedAt = -Infinity;

// Shows one of a group's notices, or none.
function tell(group, name) {
  for (const notice of document.getElementById(group).children) {
    notice.hidden = notice.dataset.notice !== name;
  }
}

function draw(fresh) {
  const focused = document.activeElement;
  const list = focused.closest("ol");
  const place = list ? [...list.querySelectorAll("a")].indexOf(focused) : 0;
  // A list holds still while Tab is going through it, or Tab might never reach its end.
  const isTabbing = performance.now() - tabbedAt < STILL_AFTER_TAB_MS;
  morph(page, fresh, (element) => isTabbing && element === list);
  if (!focused.isConnected && list?.isConnected) {
    const links = list.querySelectorAll("a");
    links[Math.min(place, links.length - 1)]?.focus({ preventScroll: true });
  }
}

// Returns the name of what is wrong, if anything is.
async function refresh() {
  let response, html;
  try {
    // From the origin, since fetch refuses a page address that carries a password.
    response = await fetch(location.origin + location.pathname + location.search, {
      headers: { "lull-seen": page.dataset.seen },
      signal: AbortSignal.timeout(ANSWER_MS),
    });
    html = await response.text();
  } catch {
    return "silent";
  }
  const answer = new DOMParser().parseFromString(html, "text/html");
  const fresh = answer.getElementById("page");
  if (!fresh) return { 401: "token", 403: "forbidden", 503: "busy" }[response.status] ?? "silent";
  const hasGone = "missing" in fresh.dataset && !("missing" in page.dataset);
  const hasReturned = "missing" in page.dataset && !("missing" in fresh.dataset);
  if (fresh.dataset.upset) tell("upsets", fresh.dataset.upset);
  if (hasGone || hasReturned) tell("losses", hasGone ? "gone" : null);
  document.title = answer.title;
  draw(fresh);
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Tab") tabbedAt = performance.now();
});
for (const button of document.querySelectorAll("#notices button")) {
  button.addEventListener("click", () => (button.parentElement.hidden = true));
}

for (;;) {
  if (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
  const trouble = await refresh();
  tell("troubles", trouble);
  document.body.classList.toggle("stale", Boolean(trouble));
  await pause(trouble ? RETRY_MS : REST_MS);
}
