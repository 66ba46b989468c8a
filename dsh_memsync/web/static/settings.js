// The settings form. Each key's schema chooses its control, so a new key needs only its label.
import { get, post } from "./api.js";
import { h, paint, say, setText } from "./dom.js";
import { button } from "./feedback.js";
import { t } from "./language.js";
import { card } from "./parts.js";

// A key belongs to the first group that matches it.
const GROUPS = {
  distill: /^(capture|distill)\./,
  compact: /^compact\./,
  model: /^model\./,
  keeping: /^(backup|trash)\./,
  agent: /^(core|search\.|autoRecall|remind|stale|recent|dedupe|tools|soul|memory|max\w+Bytes)/,
  device: /^(backend|dir|remote|branch|role|readOnly|device)$/,
  guards: /^(secretScan|maxFileMB|include|exclude|trackIndex)$/,
  sync: /./,
};
const fields = new Map();
const [groups, file, notice] = [h(".stack"), h("p.muted"), h("span.grow")];
const bar = h(
  ".card.actions.savebar",
  { hidden: true },
  notice,
  button("", "discard", discard),
  button(".primary", "save", save, { key: "save-settings" }),
);

export const view = h(".stack", { oninput: showChanges }, groups, file, bar);

// A list is typed with commas, unless an item holds one or it is empty on purpose.
function asText(value) {
  if (!Array.isArray(value)) return String(value ?? "");
  return !value.length || value.some((item) => /^\[|[,，]/.test(item))
    ? JSON.stringify(value)
    : value.join(", ");
}

function controlFor({ name, schema, default: usual }) {
  const id = `key-${name}`;
  if (schema.type === "boolean") {
    const box = h("input.switch", { id, type: "checkbox", role: "switch" });
    return { element: box, read: () => box.checked, write: ({ value }) => (box.checked = value) };
  }
  if (schema.items?.enum) {
    const boxes = schema.items.enum.map((value) => h("input", { type: "checkbox", value }));
    return {
      element: h(
        ".actions",
        { role: "group", "aria-label": name },
        boxes.map((box) => h("label", box, " ", box.value)),
      ),
      read: () => boxes.filter((box) => box.checked).map((box) => box.value),
      write: ({ value }) => boxes.forEach((box) => (box.checked = value.includes(box.value))),
    };
  }
  const choices = schema.enum ?? (schema.type.includes("boolean") && [usual, "true", "false"]);
  if (choices) {
    const select = h(
      "select",
      { id },
      choices.map((choice) => h("option", choice)),
    );
    return { element: select, read: () => select.value, write: ({ value }) => (select.value = value) };
  }
  // Not type=number: that reads a slip as empty, which would bring back the default.
  const input = h("input", {
    id,
    spellcheck: "false",
    autocapitalize: "off",
    inputmode: "minimum" in schema && "decimal",
  });
  const write = ({ value, isSet }) => {
    const isUsual = !isSet || asText(value) === asText(usual);
    input.placeholder = asText(isUsual ? value : usual).replace(/^\[\]$/, "");
    setText(input, isUsual ? "" : asText(value));
  };
  return { element: input, read: () => input.value, write };
}

function build(keys) {
  const rowOf = (key) => {
    const control = controlFor(key);
    control.element.disabled = key.locked;
    fields.set(key.name, { control });
    const label = h(
      "label.grow",
      { for: `key-${key.name}` },
      say("span", `key.${key.name}`),
      h("code.muted", key.name),
    );
    return h("li.row.setting", label, control.element);
  };
  const groupOf = ({ name }) => Object.keys(GROUPS).find((group) => GROUPS[group].test(name));
  const list = (group) => h("ul.rows", keys.filter((key) => groupOf(key) === group).map(rowOf));
  groups.append(...Object.keys(GROUPS).map((group) => card(`group.${group}`, list(group))));
}

const differs = ({ control, clean }) => clean !== undefined && JSON.stringify(control.read()) !== clean;
const changed = () => [...fields].filter(([, field]) => differs(field));

export const isChanged = () => changed().length > 0;

function take(field) {
  field.control.write(field.key);
  field.clean = JSON.stringify(field.control.read());
}

function showChanges() {
  bar.hidden = !isChanged();
  paint(notice, t("settings.unsaved", { n: changed().length }));
}

function discard() {
  fields.forEach(take);
  showChanges();
}

export async function save() {
  if (!isChanged()) return undefined;
  const values = changed().map(([name, { control }]) => [name, control.read()]);
  await post("settings", Object.fromEntries(values));
  for (const [name, value] of values) fields.get(name).clean = JSON.stringify(value);
  showChanges();
  return t("settings.saved");
}

export async function refresh() {
  const described = await get("settings");
  if (!fields.size) build(described.keys);
  for (const key of described.keys) {
    const field = Object.assign(fields.get(key.name), { key });
    if (!differs(field)) take(field);
  }
  paint(file, t("settings.file"), h("span.path", described.file));
  showChanges();
}
