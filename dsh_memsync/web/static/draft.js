// What is being typed, and the revision that it started from. News replaces it only while it is unchanged.
import { t } from "./language.js";

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export class Draft {
  #fields;
  #clean;
  #revision;
  #isBehind = false;
  #isSaving = false;

  // `fields` has read(), write(file) and send(values, revision).
  constructor(fields) {
    this.#fields = fields;
    this.#clean = fields.read();
  }

  get isChanged() {
    return !same(this.#fields.read(), this.#clean);
  }

  get notice() {
    return !this.isChanged ? "" : t(this.#isBehind ? "draft.behind" : "draft.unsaved");
  }

  take(file) {
    this.#fields.write(file);
    [this.#clean, this.#revision, this.#isBehind] = [this.#fields.read(), file.revision, false];
  }

  offer(file) {
    if (this.#isSaving) return;
    this.#isBehind = file.revision !== this.#revision;
    if (this.#isBehind && !this.isChanged) this.take(file);
  }

  // Resolves to what to say.
  async save() {
    if (this.#isSaving || !this.isChanged) return undefined;
    const sent = this.#fields.read();
    this.#isSaving = true;
    try {
      const file = await this.#fields.send(sent, this.#revision);
      if (file.merged && same(this.#fields.read(), sent)) this.take(file);
      else [this.#clean, this.#revision, this.#isBehind] = [sent, file.sentRevision, file.merged];
      return t(file.conflict ? "draft.conflict" : file.merged ? "draft.merged" : "draft.saved");
    } finally {
      this.#isSaving = false;
    }
  }
}
