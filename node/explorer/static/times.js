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

// Tells the node where the chosen day ends in this zone, which summer time may have moved.
document.addEventListener("formdata", ({ formData }) => {
  if (formData.get("date")) {
    formData.set("utc_offset", -new Date(`${formData.get("date")}T23:59:59`).getTimezoneOffset());
  }
}, true);
