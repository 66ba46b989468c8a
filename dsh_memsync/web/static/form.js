// The fields of a note, a topic, a drop or a notebook line, and the route that saves each.
import { get, post } from "./api.js";
import { h, say, setText } from "./dom.js";

const TOPIC_TYPES = ["note", "person", "project", "decision", "preference", "lesson"];
const NOTE = ["title", "tags", "content"];
const FIELDS = { topic: ["title", "type", "description", "content"], notebook: ["line", "tag"] };

const controls = {
  title: h("input", { maxlength: 200 }),
  type: h(
    "select",
    TOPIC_TYPES.map((type) => say("option", `type.${type}`, { value: type })),
  ),
  description: h("input"),
  tags: h("input", { "data-t-placeholder": "field.tags.example" }),
  content: h("textarea", { rows: 13, "data-t-placeholder": "field.content.example" }),
  line: h("input"),
  tag: h("input"),
};
const labels = Object.entries(controls).map(([name, control]) =>
  h(`label.field.${name}-field`, say("span", `field.${name}`), control),
);
let shown = NOTE;
let written = {};

export const view = h(".form", labels);
export const read = () => Object.fromEntries(shown.map((name) => [name, controls[name].value]));
export const focus = () => controls[shown[0]].focus();

export function write(file) {
  shown = FIELDS[file.kind] ?? NOTE;
  const [tags, type] = [file.tags ?? [], file.isNew ? TOPIC_TYPES[0] : file.type];
  const values = { ...file, type, tags: tags.join(", "), line: file.title, tag: tags[0] };
  Object.entries(controls).forEach(([name, control], at) => {
    labels[at].hidden = !shown.includes(name);
    setText(control, values[name] ?? "");
  });
  written = read();
}

const split = (tags) =>
  tags
    .split(/[,，、]/)
    .map((tag) => tag.trim())
    .filter(Boolean);

async function create(kind, { title, type, description, tags, content }) {
  const { path } = await (kind === "topic"
    ? post("topic", { name: title, type, description, body: content })
    : post("note", { action: kind === "drop" ? "drop" : "create", title, tags: split(tags), content }));
  return get("note", { path });
}

// Resolves to the file as it is now.
export async function send(file, values, revision) {
  const before = written;
  let saved;
  if (file.kind === "notebook") {
    const { id } = await post("notebook", {
      action: file.isNew ? "add" : "update",
      id: file.id,
      content: values.line,
      tag: values.tag,
    });
    saved = {
      id,
      kind: file.kind,
      path: "notebook.md",
      title: values.line,
      tags: values.tag ? [values.tag] : [],
    };
  } else if (file.isNew) {
    const created = await create(file.kind, values);
    saved = { ...created, sentRevision: created.revision };
  } else {
    // A field cannot hold every value exactly, such as a tag with a comma, so an untouched one is not sent.
    const changed = Object.fromEntries(
      Object.entries(values).filter(([name, value]) => name === "content" || value !== before[name]),
    );
    if ("tags" in changed) changed.tags = split(changed.tags);
    saved = await post("note", { action: "update", path: file.path, revision, ...changed });
  }
  written = values;
  return saved;
}
