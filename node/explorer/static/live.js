// Keeps the front page current. The node renders and escapes it; this only swaps in what changed.
const live = document.getElementById("live");
const offline = document.getElementById("offline");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function refresh() {
  const seen = live.querySelector("[data-height]").dataset.height;
  // From the origin, since fetch refuses a page address that carries a password.
  const response = await fetch(`${location.origin}/live?seen=${seen}`);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of [...page.body.children]) {
    const shown = document.getElementById(fresh.id);
    // An unchanged section keeps its focus and selection.
    if (!shown.isEqualNode(fresh)) shown.replaceWith(fresh);
  }
}

for (;;) {
  if (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
  offline.hidden = await refresh().then(() => true, () => false);
  await pause(offline.hidden ? 150 : 1000);
}
