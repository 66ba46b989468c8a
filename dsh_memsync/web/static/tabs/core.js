import { ask, get, post } from "../api.js";
import { debounced, h, paint, say, setText } from "../dom.js";
import { Draft } from "../draft.js";
import { button, fail } from "../feedback.js";
import { message } from "../format.js";
import { t } from "../language.js";
import { budgetBars, canWrite, card, whyReadOnly } from "../parts.js";

function editor(name) {
  const [bars, notice] = [h(""), h("span.muted.grow")];
  const labels = { "data-t-label": `core.${name}`, "data-t-placeholder": `core.${name}.example` };
  const area = h("textarea", {
    rows: 14,
    spellcheck: "false",
    readonly: true,
    oninput: () => showDraft(),
    ...labels,
  });
  let path;
  const draft = new Draft({
    read: () => area.value,
    write: (file) => setText(area, file.text),
    send: (content, revision) => post("file", { path, content, revision }),
  });
  const save = button(".primary", "save", () => draft.save(), { key: `save-${name}`, disabled: true });

  const showBudget = (file) =>
    paint(
      bars,
      budgetBars(file, path),
      file.truncated && h("p.notice.warn", t("budget.over", { path })),
      file.error && h("p.notice.bad", message(file.error)),
    );
  const measure = debounced((isLatest) =>
    ask("budget", { path, content: area.value }).then((file) => isLatest() && showBudget(file), fail),
  );

  function showDraft(file) {
    save.disabled = !draft.isChanged;
    paint(notice, draft.notice);
    if (file && !draft.isChanged) showBudget(file);
    else measure();
  }

  function refresh(state) {
    ({ path } = state[name]);
    draft.offer(state[name]);
    area.readOnly = !canWrite(state.sync) || Boolean(state[name].error);
    save.hidden = area.readOnly;
    showDraft(state[name]);
  }

  const view = card(
    `core.${name}`,
    say("p.muted", `core.${name}.about`),
    area,
    bars,
    h(".actions.foot", notice, save),
  );
  return { view, draft, refresh };
}

const editors = ["soul", "memory"].map(editor);
const [role, injected] = [h(""), h("pre.text")];

export default {
  view: h(
    ".stack",
    role,
    h(
      ".columns",
      editors.map(({ view }) => view),
    ),
    card("core.injected", say("p.muted", "core.injected.about"), injected),
  ),
  isChanged: () => editors.some(({ draft }) => draft.isChanged),
  save: async () => (await Promise.all(editors.map(({ draft }) => draft.save()))).findLast(Boolean),
  async refresh(state) {
    paint(role, whyReadOnly(state.sync));
    editors.forEach(({ refresh }) => refresh(state));
    paint(injected, (await get("prompt")).text);
  },
};
