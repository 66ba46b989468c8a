"""Has the model shorten one file."""

import hashlib

from dsh_memsync.curation.model import BadAnswerError, RejectedError, SlowError, TooLongError
from dsh_memsync.curation.questions import to_shorten
from dsh_memsync.curation.rewrites import judge, why_not_sent
from dsh_memsync.curation.run import Run
from dsh_memsync.store.budget import budget_of
from dsh_memsync.store.header import BOM
from dsh_memsync.store.notes import clean_body

UNFIT = (BadAnswerError, RejectedError, SlowError, TooLongError)
"""Failures that have to do with the one file."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def was_tried(run: Run, path: str, text: str) -> bool:
    return run.ledger.shortened.get(path) == _digest(text)


def is_worth_asking(run: Run, path: str, text: str) -> bool:
    """Unasked, the same text is never sent twice, and the model's own is not worn down further."""
    if why := why_not_sent(run.folder.config, text):
        run.report.remarks.append(f"{path} is not shortened: {why}.")
    return not why and not (run.is_automatic and was_tried(run, path, text))


def shortened(run: Run, path: str, text: str, doing: str) -> str | None:
    """None, with a remark, when the answer fails a check. Raises ModelError."""
    config = run.folder.config
    question = to_shorten(clean_body(text.removeprefix(BOM)), budget_of(config, path))
    try:
        answer = run.ask(question, doing)
    except UNFIT:
        _remember(run, path, text)
        raise
    judged = judge(config, text, answer)
    if judged.text is None:
        run.report.remarks.append(f"{path} is not shortened: the model's version {judged.remark}.")
    elif judged.remark:
        run.report.remarks.append(f"The model's version of {path} {judged.remark}. That text stays.")
    _remember(run, path, judged.text or text)
    return judged.text


def _remember(run: Run, path: str, text: str) -> None:
    if not run.is_dry:
        known = run.ledger.shortened
        run.ledger.shortened = {p: known[p] for p in known if run.folder.exists(p)} | {path: _digest(text)}
