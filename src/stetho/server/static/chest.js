// Marks each site with what was found there, in any of its recordings.
export function drawChest(recordings, open) {
  for (const button of document.querySelectorAll(".site")) {
    const { site } = button.dataset;
    const own = recordings.filter((recording) => recording.site.value === site);
    const results = own.map((recording) => recording.answer.result);
    const found = ["crackle", "wheeze"].filter((label) => results.some((result) => result.findings[label].present));
    const usable = results.some((result) => result.quality.usable);
    const letters = found.map((label) => label[0].toUpperCase()).join("");
    button.className = ["site", ...found].join(" ");
    button.disabled = !own.length;
    button.textContent = own.length ? letters || (usable ? "0" : "?") : "";
    button.title = button.ariaLabel = `${site}: ${own.map((recording) => recording.answer.headline).join("; ") || "no recording"}`;
    button.onclick = () => open(own.at(-1));
  }
}
