"""Turns a file's bytes into text, and tells a file that has none.

Text that will be written back comes from `decode`, which is exact, and goes through `encode_like`.
`text_of` and `salvage_text` guess the encoding, and are only for looking. Digests of what they return are
stored, so their results must not change.
"""

import codecs
import contextlib
import re

START_BYTES = 4096
"""How much of a file's start is read to guess what it is."""
_UTF_16_BOMS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# Some English words or Chinese characters in UTF-8. No text in UTF-16 has such bytes.
_UTF_8_WORDS = re.compile(rb"[a-z]{2} [a-z]{2,20} [a-z]{2}|(?:[\xe3-\xe9][\x80-\xbf]{2}){3}")
# Read as UTF-16, a line of UTF-8 is Chinese or the like, and ends in one Gurmukhi or Gujarati letter.
_UTF_8_LINE_END = re.compile("[\u2028-\uffff][\u0a00-\u0aff](?![\u0a00-\u0aff])")


def decode(data: bytes) -> str | None:
    """None unless `data` is UTF-8, or UTF-16 with a BOM. A BOM is kept, so that an edit keeps it."""
    try:
        text = data.decode(_UTF_16_BOMS.get(data[:2], "utf-8"))
    except UnicodeDecodeError:
        return None
    is_mixed = data[:2] in _UTF_16_BOMS and (_UTF_8_WORDS.search(data) or _UTF_8_LINE_END.search(text, 1))
    return None if is_mixed or "\0" in text else text


def encode_like(old: bytes | None, text: str) -> bytes:
    """`text` in the encoding of the file that held `old`."""
    if old and (encoding := _UTF_16_BOMS.get(old[:2])):
        return old[:2] + text.removeprefix("\ufeff").encode(encoding)
    return text.encode()


def why_not_text(data: bytes) -> str:
    """Ends a sentence that starts with the path of a file that `decode` rejects."""
    if data[:2] in _UTF_16_BOMS:
        return "is not UTF-8 text: it is a mix of encodings, as when a program appends UTF-8 to UTF-16"
    if b"\0" in data:
        return "is not UTF-8 text: it holds a NUL byte, as UTF-16 without a BOM or a mix of encodings does"
    return "is not UTF-8: it may be in a Windows code page, such as GBK"


def is_blank(data: bytes) -> bool:
    """Whether a file holds only white space, as a new one does that someone is about to type in."""
    return is_wiped(data) if data[:2] in _UTF_16_BOMS else not data.removeprefix(codecs.BOM_UTF8).strip()


def is_wiped(data: bytes) -> bool:
    """Whether a file holds only white space or the NUL bytes that a crash leaves."""
    if encoding := _UTF_16_BOMS.get(data[:2]):
        return not data[2:].decode(encoding, "replace").strip("\0 \t\r\n")
    return not data.removeprefix(codecs.BOM_UTF8).strip(b"\0 \t\r\n")


def text_of(data: bytes) -> str:
    """The text as an editor would show it, with no BOM and LF line ends. Empty for an image or the like."""
    encoding = encoding_of(data)
    if "\0" in data[:START_BYTES].decode(encoding, "replace"):
        return ""
    text = data.decode(encoding, "replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    """UTF-8, or one that Windows saves in: UTF-16, or in China GBK. Decoding with it keeps a BOM."""
    start = data[:START_BYTES]
    if start[:2] in _UTF_16_BOMS:
        return _UTF_16_BOMS[start[:2]]
    if b"\0" in start:
        even, odd = start[::2].count(0), start[1::2].count(0)
        if 8 * min(even, odd) < max(even, odd) > 3:
            return "utf-16-le" if odd > even else "utf-16-be"
    return next((name for name in ("utf-8", "gb18030") if _can_decode(name, start)), "utf-8")


def _can_decode(encoding: str, start: bytes) -> bool:
    try:
        codecs.getincrementaldecoder(encoding)().decode(start)
    except UnicodeError:
        return False
    return True


def salvage_text(data: bytes) -> str:
    """All that can be read in any file, even a binary one or one of mixed encodings. ASCII always shows."""
    if encoding := _utf_16_of(data):
        # A program that knows no better appends UTF-8, which would be read as other characters.
        appended = (
            run for run in re.findall(rb"[^\0]{12,}+", data) if re.search(rb"[ -~]{12}|\xe5\xaf\x86", run)
        )
        parts = [data.decode(encoding, errors="replace").replace("\0", "").removeprefix("\ufeff")]
        return "\n".join(parts + [run.decode(errors="replace") for run in appended])
    data = data.replace(b"\0", b"")
    text = data.decode(errors="replace")
    if "\ufffd" in text and 8 * text.count("\ufffd") > len(re.findall("[一-鿿]", text)):
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode("gb18030")
    return text


def _utf_16_of(data: bytes) -> str | None:
    """By the BOM, or else by the side on which the first NULs stand. A run of ASCII rules it out."""
    if data[:2] in _UTF_16_BOMS:
        return _UTF_16_BOMS[data[:2]]
    even, odd = data[:400:2].count(0), data[1:400:2].count(0)
    if len(data) % 2 or max(even, odd) < max(4 * min(even, odd), 3) or re.search(rb"[ -~]{8}", data[:400]):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"
