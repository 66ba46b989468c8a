"""Has the model shorten one file, and judges the result: no fact, link or marker may be lost."""

import hashlib
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dsh_memsync.config import Config
from dsh_memsync.curation.gate import Gate
from dsh_memsync.curation.model import BadAnswerError, RejectedError, SlowError, TooLongError
from dsh_memsync.curation.run import Run
from dsh_memsync.errors import name_some
from dsh_memsync.formats import conflicts, header
from dsh_memsync.formats.budget import without_marked
from dsh_memsync.formats.lines import one_line, shorten
from dsh_memsync.formats.markdown import heading_level, leaves_fence_open, links_in
from dsh_memsync.formats.notes import clean_body
from dsh_memsync.formats.places import Line, Outline
from dsh_memsync.formats.sections import with_new_lines
from dsh_memsync.formats.stamps import without_stamps
from dsh_memsync.formats.words import is_cjk, pieces
from dsh_memsync.search.language import (
    CHINESE_CHARACTERS,
    ENGLISH,
    EVERYDAY_TERMS,
    stem,
    terms,
    words_and_pairs,
)
from dsh_memsync.spelling import count
from dsh_memsync.store.secrets.masking import masked

# A smaller gain is not worth the risk in a rewrite.
_MOST_SHARE = 0.95
_MARKER = re.compile(r"【[^【】\r\n]{1,20}】")
UNFIT = (BadAnswerError, RejectedError, SlowError, TooLongError)
"""Failures that have to do with the one file."""

# For `lost_lines`, which compares what two texts state
_NOT = "¬"
_NUMBER = re.compile(r"(?:(?<![\w-])-)?\d+(?:[.:/-]\d+)*|[零〇一二两三四五六七八九十百千万亿]+")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_LIST_NUMBER = re.compile(r"^\d{1,9}[.)] ")
_CONTRACTED = re.compile(r"(?i)\b\w+n['’]t\b|\bcannot\b")
_WORD = re.compile(r"[A-Za-z]+")
_NEGATIONS = frozenset(("no", "not", "never", "nor", "neither", "without", *"不没别未无非勿"))
# Search takes these for common words, but a fact can turn on each.
_DECISIVE = frozenset(
    terms(
        """one two three first second half once today tomorrow yesterday day week month year hour minute
        morning night before after until only left right early later more less least must done"""
    )
)
_FILLER = frozenset(
    terms(
        """actually basically really quite pretty rather fairly generally honestly obviously clearly certainly
        definitely absolutely truly simply indeed anyway however moreover furthermore additionally overall
        apparently essentially mention previously earlier remember note worth important say tell thanks btw"""
    )
)
_CHINESE_FILLER = re.compile(
    "众所周知|总的来说|总而言之|一般来说|值得注意|需要注意|顺便一提|顺便说|如前所述|基本上|实际上|事实上|一般|一直|一些|一个"
    "|一下|一点|其实|非常|特别|十分|比较|真的|确实|当然|另外|此外|而且|并且|不过|但是|然后|同时|还有|就是|平时|通常|经常"
    "|之前提到|提到|说过|记住|注意|这个|那个|很|挺|还|过|着|得|地"
)
_CHINESE_EVERYDAY = re.compile(
    "喜欢|觉得|认为|使用|进行|需要|可以|希望|时候|事情|东西|情况|方面|目前|现在|已经|[喝吃用做说要会个]"
)
# Below this, a word that most lines have is no sign of a formula.
_FEWEST_FOR_A_FORMULA = 4


@dataclass(frozen=True)
class _Judged:
    text: str | None
    """The answer's body, under the file's own header and with its line ends. None if it is refused."""
    remark: str = ""
    """Ends the sentence "The model's version"."""


def shortened(run: Run, path: str, text: str, doing: str) -> str | None:
    """The model's shorter form of `text`. None, with a remark, if it fails a check. Raises ModelError."""
    try:
        asked = Gate(run).ask_to_shorten(path, text, doing)
    except UNFIT:
        _remember(run, path, text)
        raise
    if asked is None:
        return None
    parts, answer = asked
    judged = _judge(run.folder.config, parts.shown, answer)
    if judged.text is not None:
        whole = parts.rejoined(judged.text)
        judged = _Judged(whole, judged.remark if whole else "has no place for a line that it was not shown")
    if judged.text is None:
        run.report.remarks.append(f"{path} is not shortened: the model's version {judged.remark}.")
    elif judged.remark:
        run.report.remarks.append(f"The model's version of {path} {judged.remark}. That text stays.")
    _remember(run, path, judged.text or text)
    return judged.text


def is_worth_asking(run: Run, path: str, text: str) -> bool:
    """False for a file that may not be sent. An automatic run also skips text that was tried before."""
    if why := _why_not_sent(run.folder.config, text):
        run.report.remarks.append(f"{path} is not shortened: {why}.")
    return not why and not (run.is_automatic and was_tried(run, path, text))


def was_tried(run: Run, path: str, text: str) -> bool:
    """Whether `text` is the model's own version of the file, or one that it could not shorten."""
    return run.ledger.shortened.get(path) == _digest(text)


def _remember(run: Run, path: str, text: str) -> None:
    if not run.is_dry:
        known = run.ledger.shortened
        run.ledger.shortened = {p: known[p] for p in known if run.folder.exists(p)} | {path: _digest(text)}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _why_not_sent(config: Config, text: str) -> str | None:
    if len(text.encode()) > config.compact.max_input_bytes:
        return "it is over compact.maxInputBytes"
    if conflicts.has_block(text):
        return "it holds a conflict block"
    return "it holds what looks like a secret" if masked(config, text) != text else None


def _judge(config: Config, old: str, answer: str) -> _Judged:
    """Checks the model's `answer` against `old`, and puts back each line whose fact it leaves out."""
    before, after = header.parse(old), header.parse(answer)
    if why := next(_faults(config, before, after), None):
        return _Judged(None, why)
    outline, body, remark = Outline.of(clean_body(before.body) + "\n"), clean_body(after.body), ""
    markers, subject = _markers(config, before.body), before.value("name")

    def lost_from(text: str) -> list[Line]:
        return lost_lines(outline, Outline.of(text), markers, subject)

    if lost := lost_from(body):
        missing = outline.excerpt(one for line in lost for one in (*line.ancestors, line))
        body = clean_body(with_new_lines(body, missing, at_end=False))
        remark = f'leaves out {count(len(lost), "line")}, such as "{shorten(lost[0].said, 60)}"'
        if lost_from(body) or any(_faults(config, before, replace(after, body=body))):
            return _Judged(None, remark)
    return _Judged(before.with_body(body).render(), remark)


def _markers(config: Config, text: str) -> list[str]:
    return list(dict.fromkeys([*_MARKER.findall(text), *config.core_exclude]))


def _faults(config: Config, old: header.Document, new: header.Document) -> Iterator[str]:
    before, after = clean_body(old.body), clean_body(new.body)
    if len(after.encode()) > _MOST_SHARE * len(before.encode()):
        yield "is not at least 5% smaller"
    if _keys(new) != _keys(old):
        yield "does not keep the header"
    if masked(config, after) != after:
        yield "holds what looks like a secret"
    if changed := links_in(before) ^ links_in(after):
        yield f"loses or adds a link: {name_some(sorted(changed), 3)}"
    for marker in _markers(config, before):
        if marker in before and not _hides_the_same(before, after, marker):
            yield f"does not keep the marker {marker} with its text"
    lines = after.split("\n")
    is_unclosed = leaves_fence_open(lines) and not leaves_fence_open(before.split("\n"))
    if is_unclosed or "\0" in after or any(map(conflicts.marker_of, lines)):
        yield "is broken Markdown"
    yield from _faults_of_wording(before, after)


def _keys(document: header.Document) -> dict[str, str]:
    return {field.key: field.value for field in without_stamps(document).keyed}


def _faults_of_wording(before: str, after: str) -> Iterator[str]:
    """The faults that show `after` to be a refusal, a remark or a summary, and not the file."""
    # Numbers are left out, or a log's line numbers would outweigh what it says.
    known = _words(before)
    wording = {word for word in known if not word.isdigit()}
    if not after or 2 * len(wording & _words(after)) < len(wording):
        yield "keeps less than half of the file's words"
    for line in after.split("\n"):
        if not heading_level(line) and len(words := _words(line)) > 1 and 3 * len(words & known) < len(words):
            yield f'has a line that is not from the file: "{shorten(one_line(line), 60)}"'


def _hides_the_same(before: str, after: str, marker: str) -> bool:
    """Whether the marker is still there, and still covers each word that only it covered."""
    hidden = _words(before) - _words(without_marked(before, [marker]))
    return marker in after and not hidden & _words(without_marked(after, [marker]))


def _words(text: str) -> set[str]:
    return set(words_and_pairs(text))


@dataclass(frozen=True)
class _Terms:
    names: frozenset[str]
    """With numbers, signs and what is negated."""
    rare: frozenset[str]
    everyday: frozenset[str]

    @property
    def all(self) -> frozenset[str]:
        return self.names | self.rare | self.everyday


@dataclass(frozen=True)
class _Statement:
    line: Line
    own: _Terms
    place: frozenset[str]
    markers: frozenset[str]
    """A line that gains or loses one is shown on other devices than before."""


def lost_lines(before: Outline, after: Outline, markers: Sequence[str], subject: str) -> list[Line]:
    """The lines of `before` that `after` does not state. `subject` is the file's title, which goes unsaid.

    A line survives in one line of the rewrite, read with the lines that this stands under. Words elsewhere in
    the file do not count: they are about something else.
    """
    old, new = (list(_statements(outline, markers)) for outline in (before, after))
    holders: defaultdict[str, set[int]] = defaultdict(set)
    for at, statement in enumerate(new):
        for term in statement.own.all | statement.place:
            holders[term].add(at)
    distinct = {(one.place, one.own.all) for one in old}
    spread = Counter(term for _, own in distinct for term in own)
    formula = {
        term for term, count in spread.items() if count >= max(_FEWEST_FOR_A_FORMULA, len(distinct) / 2)
    }
    unsaid = _terms(subject).all

    def survives(one: _Statement) -> bool:
        telling = (one.own.names | (one.own.rare - formula)) - unsaid
        whole = one.own.all - unsaid or one.own.all
        needed = sorted((holders[term] for term in (telling or whole) | (one.place - unsaid)), key=len)
        is_unmistakable = any(spread[term] == 1 for term in telling)
        return any(
            other.markers == one.markers
            and (
                whole <= other.own.all | other.place
                or (is_unmistakable and not _negated(other.own.all) & whole)
                or other.own.all <= one.own.all | one.place
            )
            for other in (new[at] for at in set.intersection(*needed))
        )

    return [one.line for one in old if one.own.all and not survives(one)]


def _negated(found: Iterable[str]) -> set[str]:
    return {term.removeprefix(_NOT) for term in found if term.startswith(_NOT)}


def _statements(outline: Outline, markers: Sequence[str]) -> Iterator[_Statement]:
    inside: dict[Line | None, tuple[frozenset[str], frozenset[str]]] = {
        outline.root: (frozenset(), frozenset())
    }
    for line in outline.lines:
        place, marked = inside[line.parent]
        own = _terms(_LIST_NUMBER.sub("", line.said), is_a_place=bool(line.children))
        marked |= {marker for marker in markers if marker in line.text}
        inside[line] = place | own.all, marked
        yield _Statement(line, own, place, marked)


def _terms(text: str, *, is_a_place: bool = False) -> _Terms:
    """The terms of a line. One of mere filler has none, and one of the commonest words keeps them."""
    text = _THOUSANDS.sub("", _CONTRACTED.sub(" not ", unicodedata.normalize("NFKC", text)))
    plain = _CHINESE_FILLER.sub(" ", text)
    names = {*_NUMBER.findall(plain), *_capitalised(plain), *filter(_is_sign, plain)}
    words = [word for run, other in pieces(_NUMBER.sub(" ", plain)) for word in run or [other]]
    meant = [word for word in words if word in _NEGATIONS or _is_meant(word)]
    common = set("".join(_CHINESE_EVERYDAY.findall(plain))) | EVERYDAY_TERMS - _DECISIVE
    others = set()
    for before, word in itertools.pairwise(["", *meant, ""]):
        if before in _NEGATIONS:
            names.add(_NOT + stem(word))
        elif word and word not in _NEGATIONS:
            others.add(stem(word))
    is_filler = plain != text or any(stem(word) in _FILLER for word in words)
    if not names and not others and (is_a_place or not is_filler):
        others = set(terms(text))
    return _Terms(frozenset(names), frozenset(others - common), frozenset(others & common))


def _is_meant(word: str) -> bool:
    if is_cjk(word):
        return word not in CHINESE_CHARACTERS
    return stem(word) in _DECISIVE or not (word in ENGLISH or stem(word) in _FILLER)


def _capitalised(text: str) -> Iterator[str]:
    """A name can be a common word. At the start of a sentence, a capital mostly says nothing."""
    for sentence in re.split(r"[.!?:;] ", text):
        for at, word in enumerate(_WORD.findall(sentence)):
            if word in ("May", "Will") or (at and word[0].isupper() and word != "I"):
                yield stem(word.casefold())


def _is_sign(char: str) -> bool:
    """Such as a currency or a tick."""
    return char == "%" or unicodedata.category(char) in ("Sc", "So")
