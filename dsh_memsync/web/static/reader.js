// One memory: its preview, its form and its history, and what can be done with it.
import { ask, get, post } from "./api.js";
import { h, paint, say } from "./dom.js";
import { Draft } from "./draft.js";
import { act, agreed, button, go, refreshSoon } from "./feedback.js";
import * as form from "./form.js";
import { joined } from "./format.js";
import { t } from "./language.js";
import { rendered } from "./markdown.js";
import { empty } from "./parts.js";
import * as versions from "./versions.js";

let file = null;
let [mode, isWritable, isGone] = ["preview", false, false];
let loading, saving;

const draft = new Draft({
  read: form.read,
  write: form.write,
  async send(values, revision) {
    saving = form.send(file, values, revision);
    [file, isGone] = [await saving, false];
    return file;
  },
});
const [head, preview, notice] = [h(".stack.head"), h(""), h("span.muted.grow")];
const saveButton = button(".primary", "save", () => save(), { key: "save-memory" });
const foot = h(".actions.foot", notice, saveButton);
const panes = { preview, edit: form.view, history: versions.view };

export const view = h(
  "section.card.reader",
  { oninput: showDraft, tabindex: -1 },
  head,
  Object.values(panes),
  foot,
);
export const isChanged = () => Boolean(file) && draft.isChanged;
export const shows = (entry) => entry.id === file?.id;

const isFixed = ({ kind }) => !kind || kind === "drop" || kind === "file";

function modes() {
  if (file.kind === "notebook") return isWritable ? ["edit"] : [];
  if (file.isNew) return ["edit", "preview"];
  if (isFixed(file)) return ["preview"];
  return isWritable ? ["preview", "edit", "history"] : ["preview", "history"];
}

async function mayLeave() {
  await Promise.allSettled([saving]);
  return !isChanged() || agreed(t("draft.discard"), "discard");
}

export async function open(entry) {
  const found = entry.isNew || entry.kind === "notebook" ? entry : await get("note", { path: entry.path });
  if (!(await mayLeave())) return;
  draft.take((file = found));
  [mode, isGone] = [modes()[0], false];
  versions.reset();
  await show();
  if (mode === "edit") form.focus();
  else view.focus();
}

async function close() {
  file = null;
  await show();
}

export async function save() {
  if (!file) return undefined;
  const said = await draft.save();
  if (!modes().includes(mode)) [mode] = modes();
  await show();
  return said;
}

async function archive(action) {
  const { path } = await post("note", { action, path: file.path });
  file = { ...file, path };
  return t(`memory.${action}.done`);
}

async function remove() {
  const { kind, id, path } = file;
  if (!(await (kind === "notebook" ? agreed(t("memory.deleteLine.ask"), "delete") : mayLeave())))
    return undefined;
  await close();
  await Promise.allSettled([loading]);
  await (kind === "notebook" ? post("notebook", { action: "delete", id }) : post("delete", { path }));
  return t(kind === "notebook" ? "memory.deleteLine.done" : "memory.trash.done");
}

function controls() {
  if (!isWritable || file.isNew || isGone || isFixed(file)) return [];
  const action = { note: "archive", archived: "restore" }[file.kind];
  return [
    action && button("", `memory.${action}`, () => archive(action)),
    button("", file.kind === "notebook" ? "delete" : "memory.trash", remove),
  ];
}

function heading() {
  const choose = (name) => () => act(() => ((mode = name), show()));
  const choices = modes().map((name) =>
    say("button", `mode.${name}`, {
      "data-key": name,
      "aria-pressed": String(name === mode),
      onclick: choose(name),
    }),
  );
  const back = say("button.quiet.back", "back", {
    onclick: () => act(async () => (await mayLeave()) && close()),
  });
  const about = joined(file.kind && t(`kind.${file.kind}`), h("span.path", file.path));
  return [
    back,
    file.isNew
      ? say("h2", `new.${file.kind}`)
      : h(
          "",
          h("h2", file.title),
          h(
            "p.muted.about",
            h("span", about),
            file.tags.map((tag) => h("span.tag", tag)),
          ),
        ),
    isGone && h("p.notice.warn", t("memory.gone")),
    file.conflict &&
      h(
        "p.notice.warn",
        t("memory.conflict"),
        say("button.link", "sync.review", { onclick: () => go("sync") }),
      ),
    h(".spread", choices.length > 1 ? h(".segments", choices) : h("span"), h(".actions", controls())),
  ];
}

function showDraft() {
  saveButton.disabled = !isChanged();
  foot.hidden = !file || !(mode === "edit" || isChanged());
  paint(notice, draft.notice);
}

async function show() {
  view.classList.toggle("open", Boolean(file));
  for (const [name, pane] of Object.entries(panes)) pane.hidden = !file || name !== mode;
  paint(head, file ? heading() : empty("memories.choose"));
  showDraft();
  const shown = file;
  if (shown && mode === "history") await versions.show(shown.path, isWritable);
  if (shown && mode === "preview") {
    const { steps, truncated } = await ask("preview", { content: form.read().content });
    const about = shown.description && h("p.muted", shown.description);
    if (shown === file)
      paint(preview, about, rendered(steps, shown.path ?? ""), truncated && h("p.notice", t("memory.long")));
  }
}

async function reload(shown) {
  try {
    const fresh = await get("note", { path: shown.path });
    if (shown !== file) return refreshSoon();
    isGone = false;
    draft.offer((file = fresh));
  } catch (error) {
    if (error.status !== 404) throw error;
    if (shown === file) isGone = true;
  }
}

export async function refresh(writable) {
  isWritable = writable;
  // One that has gone is asked for again: a move by hand can be followed only once it is committed.
  if (file && !file.isNew && file.kind !== "notebook") await (loading = reload(file));
  await show();
}
