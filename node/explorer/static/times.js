// Shows the node's times, which it writes in UTC, in the browser's own time zone.
const zoneNames = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" });
const twoDigits = (number) => String(number).padStart(2, "0");

export function localizeTimes(root) {
  for (const element of root.querySelectorAll("time[datetime]")) {
    const at = new Date(element.dateTime);
    const day = [at.getFullYear(), at.getMonth() + 1, at.getDate()].map(twoDigits).join("-");
    const clock = [at.getHours(), at.getMinutes(), at.getSeconds()].map(twoDigits).join(":");
    const zone = zoneNames.formatToParts(at).find((part) => part.type === "timeZoneName").value;
    element.title = element.textContent;
    element.textContent = `${day} ${clock} ${zone}`;
  }
}

// Tells the node where the chosen day starts and ends in this zone. Both come from midnights, since
// the hour before one happens twice where summer time ends at midnight.
document.addEventListener("formdata", ({ formData }) => {
  const date = formData.get("date");
  if (!date) return;
  const offsetAt = (hour) => {
    const local = new Date(`${date}T12:00`).setHours(hour);
    return Math.round((new Date(`${date}T12:00Z`).setUTCHours(hour) - local) / 60_000);
  };
  formData.set("utc_offset", offsetAt(24));
  if (offsetAt(0) !== offsetAt(24)) formData.set("start_offset", offsetAt(0));
}, true);
