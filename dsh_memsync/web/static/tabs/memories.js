// The list, with its search and filters. What is chosen in it opens in the reader.
import { get } from "../api.js";
import { debounced, h, paint, say } from "../dom.js";
import { act, button, fail } from "../feedback.js";
import { joined, number, when } from "../format.js";
import { t } from "../language.js";
import { canWrite, empty, pager, whyReadOnly } from "../parts.js";
import * as reader from "../reader.js";

const PAGE = 20;
const MOST_TAGS = 4;
const KINDS = ["", "note", "topic", "notebook", "drop", "file", "archived"];
let [offset, asked] = [0, 0];

const again =
  (then = list) =>
  () => ((offset = 0), then().catch(fail));
const query = h("input", {
  type: "search",
  "data-t-label": "search",
  "data-t-placeholder": "search",
  oninput: debounced(again()),
});
const kinds = KINDS.map((kind) => say("option", `kinds.${kind || "all"}`, { value: kind }));
const kind = h(
  "select",
  { "data-t-label": "filter.type", onchange: again(() => ((tag.value = ""), load())) },
  kinds,
);
const tag = h("select", { "data-t-label": "filter.tag", onchange: again() });
const [creators, role, results] = [h(".actions"), h(""), h("section.card.list", { onkeydown: moveFocus })];

function moveFocus(event) {
  const neighbour = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = neighbour && event.target.closest("li")?.[neighbour];
  if (!next) return;
  event.preventDefault();
  next.firstChild.focus();
}

function item(entry) {
  const tags = entry.tags.slice(0, MOST_TAGS).map((name) => h("span.tag", name));
  const attributes = {
    "data-key": entry.id,
    "aria-current": reader.shows(entry) && "true",
    onclick: () => act(() => reader.open(entry)),
  };
  const about = h(
    "span.muted.about",
    h("span", joined(t(`kind.${entry.kind}`), entry.updated && when(entry.updated))),
    tags,
  );
  return h(
    "li",
    h(
      "button.entry",
      attributes,
      h("span.title", entry.title),
      entry.snippet && h("span.snippet", entry.snippet.replace(/^#+ |\*\*|`/g, "")),
      about,
    ),
  );
}

async function list() {
  const [mine, q] = [++asked, query.value.trim()];
  const { items, total } = await get(q ? "search" : "notes", {
    q,
    type: kind.value,
    tag: tag.value,
    offset,
    limit: PAGE,
  });
  if (mine !== asked) return;
  if (offset && !items.length) return turn(Math.max(0, offset - PAGE));
  const nothing = q || tag.value ? "memories.noMatch" : `memories.empty.${kind.value || "note"}`;
  paint(
    results,
    items.length ? h("ul", items.map(item)) : empty(nothing),
    pager({ offset, size: PAGE, total }, (to) => turn(to).then(toTop, fail)),
  );
}

const toTop = () => (results.firstChild.scrollTop = 0);

function turn(to) {
  offset = to;
  return list();
}

async function load() {
  const { items } = await get("tags", { type: kind.value });
  const chosen = tag.value;
  if (chosen && !items.some((one) => one.tag === chosen)) items.push({ tag: chosen, count: 0 });
  const options = items.map((one) => h("option", { value: one.tag }, `${one.tag} (${number(one.count)})`));
  paint(tag, say("option", "filter.allTags", { value: "" }), options);
  tag.value = chosen;
  await list();
}

export default {
  view: h(
    ".stack.memories",
    role,
    h(".toolbar", query, kind, tag, creators),
    h(".split", results, reader.view),
  ),
  isChanged: reader.isChanged,
  save: reader.save,
  open: (path) => reader.open({ path }),
  startSearch: () => query.focus(),
  async refresh({ sync }) {
    const creatable = canWrite(sync) ? ["note", "topic", "notebook"] : sync.readOnly ? [] : ["drop"];
    paint(role, whyReadOnly(sync));
    paint(
      creators,
      creatable.map((name, at) =>
        button(at ? "" : ".primary", `new.${name}`, () => reader.open({ kind: name, isNew: true })),
      ),
    );
    await reader.refresh(canWrite(sync));
    await load();
  },
};
