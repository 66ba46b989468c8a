import { get, post } from "../api.js";
import { h, paint, say } from "../dom.js";
import { agreed, button, refreshSoon } from "../feedback.js";
import { joined, size, when } from "../format.js";
import { t } from "../language.js";
import { canWrite, pager, row, rows } from "../parts.js";

const PAGE = 20;
const view = h("section.card");
let offset = 0;
let shown;

const restore = async ({ id, path }) =>
  t("trash.restored", await post("trash", { action: "restore", id, path }));

async function purge({ id, path }) {
  if (await agreed(t("trash.purge.ask", { path }), "trash.purge"))
    await post("trash", { action: "purge", id, path });
}

// What arrives while the question is open is not in `listed`, and stays.
async function purgeAll({ total, listed }) {
  if (await agreed(t("trash.clear.ask", { n: total }), "trash.clear"))
    await post("trash", { action: "empty", listed });
}

function turn(to) {
  offset = to;
  refreshSoon();
}

async function refresh({ sync, settings }) {
  const { items, total, listed } = await get("trash", { offset, limit: PAGE });
  if (offset && !items.length) return turn(0);
  shown = { total, listed };
  const item = (file) =>
    row(
      h("span.path", file.path),
      joined(when(file.deletedAt), size(file.bytes)),
      canWrite(sync) &&
        button("", "restore", () => restore(file), { key: `restore ${file.id} ${file.path}` }),
      button("", "trash.purge", () => purge(file), { key: `purge ${file.id} ${file.path}` }),
    );
  const days = settings.trash?.keepDays;
  paint(
    view,
    h(
      ".spread",
      say("h2", "tab.trash"),
      total > 0 && button("", "trash.clear", () => purgeAll(shown)),
    ),
    h("p.muted", t("trash.about"), days > 0 && t("trash.kept", { n: days })),
    rows(items.map(item), "trash.empty"),
    pager({ offset, size: PAGE, total }, turn),
  );
}

export default { view, refresh };
