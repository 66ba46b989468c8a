// A file's history: each commit with its diff, and a way back to it.
import { get, post } from "./api.js";
import { h, paint } from "./dom.js";
import { button, refreshSoon } from "./feedback.js";
import { joined, when } from "./format.js";
import { t } from "./language.js";
import { pager, row, rows } from "./parts.js";

const PAGE = 10;
const MOST_LINES = 500;
const STYLES = { "+": "ins", "-": "del", "@": "span.hunk" };
let offset = 0;

export const view = h(".versions");

export function reset() {
  offset = 0;
  paint(view);
}

function diff(patch) {
  const lines = patch.replace(/^--- .*\n\+\+\+ .*\n@@.*\n/, "").split("\n");
  const line = (text) => h(STYLES[text[0]] ?? "span", text[0] === "@" ? "⋯" : text);
  const more =
    lines.length > MOST_LINES && h("span.hunk", t("history.more", { n: lines.length - MOST_LINES }));
  return patch ? h("pre.diff", lines.slice(0, MOST_LINES).map(line), more) : h("p.muted", t("history.moved"));
}

async function restore(path, commit) {
  return t((await post("history", { path, commit })).changed ? "history.restored" : "history.same");
}

export async function show(path, isWritable) {
  const { items, more } = await get("history", { path, offset, limit: PAGE });
  const version = ({ commit, time, device, message, patch, paths, deleted }, at) => {
    const isNewest = offset + at === 0;
    const canRestore = isWritable && !isNewest && paths.length > deleted.length;
    const control = canRestore && button("", "history.restore", () => restore(path, commit), { key: commit });
    const item = row(
      joined(when(time), device),
      joined(message, commit.slice(0, 8)),
      control,
      isNewest && h("span.tag", t("history.latest")),
    );
    item.append(diff(patch));
    return item;
  };
  paint(
    view,
    rows(items.map(version), "history.empty"),
    pager({ offset, size: PAGE, more }, (to) => ((offset = to), refreshSoon())),
  );
}
