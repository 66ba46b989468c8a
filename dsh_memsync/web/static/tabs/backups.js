import { get, post } from "../api.js";
import { h, paint, say } from "../dom.js";
import { agreed, button } from "../feedback.js";
import { exactly, joined, size } from "../format.js";
import { t } from "../language.js";
import { canWrite, row, rows } from "../parts.js";

const view = h("section.card");

async function create() {
  const { backup } = await post("backup", { action: "create" });
  return t("backups.made", { n: backup.files });
}

async function restore({ id, at, reason }, exact) {
  const question = exact ? "restoreExact" : reason === "restore" ? "undo" : "restore";
  if (!(await agreed(t(`backups.${question}.ask`, { time: exactly(at) }), "restore"))) return undefined;
  const { restored, trashed, left, lost, unplaced, backup } = await post("backup", {
    action: "restore",
    id,
    exact,
  });
  const remarks = [
    left.length > 0 && t("backups.left", { n: left.length }),
    lost > 0 && t("backups.lost", { n: lost }),
    unplaced.length > 0 && t("backups.unplaced", { path: unplaced.join(", ") }),
  ].filter(Boolean);
  const result = backup
    ? t("backups.restored", { n: restored.length, later: trashed.length })
    : t(remarks.length ? "backups.unchanged" : "backups.same");
  return [result, ...remarks].join(" ");
}

async function remove({ id, at }) {
  if (await agreed(t("backups.delete.ask", { time: exactly(at) }), "delete"))
    await post("backup", { action: "delete", id });
}

async function refresh({ sync, settings }) {
  const item = (backup) =>
    row(
      exactly(backup.at),
      joined(
        t(`backups.reason.${backup.reason ?? "unknown"}`, { id: backup.restoreOf }),
        t("files", { n: backup.files }),
        size(backup.bytes),
        h("span.path", backup.id),
      ),
      canWrite(sync) && button("", "restore", () => restore(backup, false), { key: `restore ${backup.id}` }),
      canWrite(sync) &&
        backup.complete &&
        button("", "backups.restoreExact", () => restore(backup, true), { key: `exact ${backup.id}` }),
      button("", "delete", () => remove(backup), { key: `delete ${backup.id}` }),
    );
  const { items } = await get("backup");
  const about = h(
    "p.muted",
    t("backups.about"),
    settings.backup && t("backups.kept", { n: settings.backup.keep }),
  );
  paint(
    view,
    h(".spread", say("h2", "tab.backups"), button(".primary", "backups.create", create)),
    about,
    rows(items.map(item), "backups.empty"),
  );
}

export default { view, refresh };
