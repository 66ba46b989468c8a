// Commits by day, stacked by device.
import { h } from "./dom.js";
import { number } from "./format.js";
import { language, t } from "./language.js";
import { empty } from "./parts.js";

const COLOURS = 6;
const sum = (numbers) => numbers.reduce((one, other) => one + other, 0);
const dayName = (day) =>
  new Date(`${day}T12:00`).toLocaleDateString(language, { month: "short", day: "numeric" });

// The busiest devices by name, so that each keeps its colour. The rest share the last.
function seriesOf(days) {
  const one = (name, devices) => {
    const counts = days.map((day) =>
      sum(Object.entries(day.devices).map(([device, n]) => n * devices.includes(device))),
    );
    return { name, counts, total: sum(counts) };
  };
  const all = [...new Set(days.flatMap((day) => Object.keys(day.devices)))].map((name) => one(name, [name]));
  all.sort((a, b) => b.total - a.total);
  const rest = all.length > COLOURS ? all.splice(COLOURS - 1).map(({ name }) => name) : [];
  all.sort((a, b) => a.name.localeCompare(b.name));
  return rest.length ? [...all, one(t("chart.others"), rest)] : all;
}

export function chart(days) {
  const series = seriesOf(days);
  if (!series.length) return empty("chart.empty");
  const top =
    2 * Math.ceil(Math.max(...days.map((_, at) => sum(series.map(({ counts }) => counts[at])))) / 2);
  const column = ({ day }, at) => {
    const parts = series
      .map(({ name, counts }, colour) => ({ name, colour, n: counts[at] }))
      .filter(({ n }) => n);
    const title = [dayName(day), ...parts.map(({ name, n }) => `${name}: ${number(n)}`)].join("\n");
    const bars = parts.map(({ colour, n }) =>
      h(`span.colour${colour}`, { style: { height: `${(100 * n) / top}%` } }),
    );
    return h(
      ".day",
      { title, role: "img", "aria-label": title, "aria-hidden": !parts.length && "true" },
      bars,
    );
  };
  const labelled = [0, days.length >> 1, days.length - 1].map((at) => h("span", dayName(days[at].day)));
  const legend = series.map(({ name, total }, colour) =>
    h("li", h(`span.swatch.colour${colour}`), name, h("span.muted", number(total))),
  );
  return [
    h(
      ".chart",
      h(
        ".scale",
        [top, top / 2, 0].map((n) => h("span", number(n))),
      ),
      h(".days", days.map(column)),
      h(".spread.dates", labelled),
    ),
    h("ul.legend", legend),
  ];
}
