"""Finds likely secrets in text. Pure.

Every repeat in these patterns is bounded, or possessive and certain to end in a match, so the time is
linear in the text. Each starts with plain letters, which `re` skips to quickly.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dsh_memsync.config import Config
from dsh_memsync.errors import SecretError

_B62, _B64 = "[A-Za-z0-9]", "[A-Za-z0-9_-]"

# What it is, its prefixes, and the rest.
_PROVIDERS = (
    ("a GitHub token", "gh", rf"[pousr]_{_B62}{{36,}}+"),
    ("a GitHub token", "github_pat_", rf"{_B64}{{22,}}+"),
    ("a GitLab token", "glpat-", rf"{_B64}{{20,}}+"),
    ("an AWS access key", "AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9+/])"),
    ("a Google API key", "AIza", rf"{_B64}{{35,}}+"),
    ("a Google OAuth secret", "GOCSPX-", rf"{_B64}{{28,}}+"),
    ("an Azure storage key", "AccountKey=", r"[A-Za-z0-9+/]{40,}+"),
    ("an Alibaba Cloud access key", "LTAI", rf"{_B62}{{12,20}}(?![A-Za-z0-9+/])"),
    ("a Tencent Cloud key", "AKID", rf"{_B62}{{32}}(?![A-Za-z0-9+/])"),
    ("a Volcengine access key", "AKLT", rf"{_B62}{{39,43}}(?![A-Za-z0-9+/])"),
    ("a Baidu Cloud key", "bce-v3/ALTAK-", r"[A-Za-z0-9/]{40,}+"),
    ("a Slack token", "xox", rf"[abeprs]-{_B64}{{20,}}+"),
    ("a Slack token", "xapp-", rf"{_B64}{{20,}}+"),
    ("a Slack webhook", "hooks.slack.com/services/", r"[A-Za-z0-9/]{40,}+"),
    ("a Stripe key", "sk_live_ sk_test_ rk_live_ whsec_", rf"{_B62}{{24,}}+"),
    ("a Hugging Face token", "hf_", rf"{_B62}{{34,}}+"),
    ("an API key (Groq, xAI or the like)", "gsk_ xai- pplx- r8_", rf"{_B62}{{36,}}+"),
    ("an NVIDIA API key", "nvapi-", rf"{_B64}{{60,}}+"),
    ("an npm token", "npm_", rf"{_B62}{{36,}}+"),
    ("a PyPI token", "pypi-AgE", rf"{_B64}{{50,}}+"),
    ("a Docker token", "dckr_pat_", rf"{_B64}{{27,}}+"),
    ("a DigitalOcean token", "dop_v1_", r"[0-9a-f]{64}"),
    ("a Tailscale key", "tskey-", rf"{_B64}{{24,}}+"),
    ("a SendGrid key", "SG.", rf"{_B64}{{22}}\.{_B64}{{43}}"),
    ("an age private key", "AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    ("a signed token (JWT)", "eyJ", rf"{_B64}{{10,200}}+\.eyJ{_B64}{{10,4000}}+\.{_B64}{{20,}}+"),
)
# The look behind follows the prefix, or `re` would try it at every character.
_KEYS = [
    *(
        (kind, re.compile(rf"{prefix}(?<!{_B62}{prefix})({rest})"))
        for kind, prefixes, rest in _PROVIDERS
        for prefix in map(re.escape, prefixes.split())
    ),
    ("a Zhipu API key", re.compile(rf"\.(?<=[0-9a-f]{{32}}\.)({_B62}{{16}})(?!{_B62})")),
    ("a Telegram bot token", re.compile(rf":AA(?<=\d{{8}}:AA)({_B64}{{33}})(?!{_B64})")),
]
# Names start like this too, such as sk-learn-pipeline-notes, so the rest must look random.
_MODEL_KEY = re.compile(rf"sk-(?<!{_B62}sk-)({_B64}{{20,}}+)")
# The first line alone is talk about a key. The key's own lines may be quoted, or escaped as in JSON.
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]|>|[A-Z][A-Za-z-]{1,20}: [^\r\n\\]{1,100}+){0,40}+"
    r"((?:[A-Za-z0-9+/=]{20,}+|[A-Za-z0-9+/=]{4,}+(?=\s{1,4}-----END))(?:[A-Za-z0-9+/=\r\n]|\\[rn])*+)"
)
_IN_URL = re.compile(r"://[^\s:/@]{0,100}+:([!-.0-?A-~]{4,200}+)@[\w\[]")

# These two are matched against lowered text, which is several times quicker than ignoring case.
_GAP = r"""[*_`"'\]）)]{0,4}+[ \t\u3000\xa0]{0,8}+"""
_VALUE = r"""(?:[ \t\u3000\xa0]|\*\*|__){0,40}+[`"'“「]?([!#-&(-_a-~]{4,200}+)"""
_PASSWORDS = [
    *(
        re.compile(rf"{label}{_GAP}[:：=]{_VALUE}")
        for label in ("pass(?:word|wd|phrase)", "密码", "密碼", "口令")
    ),
    re.compile(rf"密码[是为][:：]?{_VALUE}"),
    re.compile(rf"password is (?=\S{{0,40}}\d){_VALUE}"),
]
_NAMED_KEYS = [
    *(
        re.compile(rf"{label}{_GAP}[:：=]{_VALUE}")
        for label in (
            *("api[ _-]?key", "secret(?<!:secret)(?:[ _-]?(?:access[ _-]?)?key)?", "密钥", "秘钥", "令牌"),
            "token(?<!nexttoken)(?<!next_token)(?<!pagetoken)(?<!page_token)",  # those two turn pages
        )
    ),
    re.compile(rf"bearer {_VALUE}"),
]

_PLACEHOLDER = re.compile(
    r"(?i)x{6}|0{12}|\*{3}|\.{3}|example|placeholder|redacted|changeme|replace|^x+$"
    r"|(?:^|[_-])your|^(?:my|some|the|new|old)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token|key)$"
)
_NOT_A_VALUE = re.compile(
    r"^(?:\$[{(]|\$[A-Za-z_]+$|\$[A-Z_0-9]+$|[<{\[(]|%[\w(]+[%)]|!!?[a-z]+$|--?[a-z]+(?:-|$))"  # a stand-in
    r"|^(?:~|\.\.?)/|^/(?:[a-z]{3,7}|Users|Volumes)/|^[a-z]+://|^[A-Z]+(?:_[A-Z0-9]+)+$"  # says where it is
    r"|^[A-Za-z_][\w.]*[(\[](?:[\w.()\[\]=]*)$|^[A-Za-z_]+(?:[._][A-Za-z_]+)+$"  # code
    r"|^(?:[0-9a-f]{40}|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}))$"  # a commit id, a UUID
    r"|^(?:\d\d?[-~]\d\d?|\d{4}[-/.]\d\d?[-/.]\d\d?|\d+\+?-[a-z]+)$"  # 8-20, a date, 16-character
    r"|^(?i:1password|2fa|sha-?\d+|aes-?\d+|argon2\w*|pbkdf2|base64|oauth2?|wpa[23](?:-\w+)?)$"
)
_WORDS = re.compile(r"[A-Za-z][a-z]*(?:[-/][A-Za-z][a-z]*)*|[A-Z]+|(?:[A-Z][a-z]+){2}")
# What people write alone after "password:" when it is not the password.
_DESCRIPTION = re.compile(
    r"(?i).*(?:ed|ing|ly|able|ion|ional|less|words?|pass|chain)|none|null|true|false|empty|blank|unset|same"
    r"|unknown|forgotten|forgot|lost|hidden|default|string|text|bytes|random|reset|strong|weak|todo"
    r"|undefined|private|vault|bitwarden|vaultwarden|dashlane|bcrypt|scrypt|wrong|incorrect"
    r"|mandatory|invalid|above|below"
)
_LINE_GOES_ON = re.compile(r"[ \t]{0,8}+[^\W\d]")
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{20}|[a-z][A-Z][a-z0-9]?[A-Z]|\d[A-Za-z]{1,6}\d")


@dataclass(frozen=True, slots=True)
class Secret:
    kind: str
    """Ends the sentence "This looks like"."""
    start: int
    end: int
    digest: str
    """Tells the same secret again without holding it."""


def find_secrets(text: str) -> list[Secret]:
    """In the order of the text."""
    found = {match.start(1): (kind, match.end(1)) for kind, match in _matches(text)}
    return [
        Secret(kind, start, end, hashlib.sha256("".join(text[start:end].split()).encode()).hexdigest()[:16])
        for start, (kind, end) in sorted(found.items())
    ]


def value_of(secret: Secret, text: str) -> str:
    """Without the punctuation or the line end that follows it."""
    return _trimmed(text[secret.start : secret.end].rstrip())


def _matches(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    lowered = text.replace("İ", "I").lower()  # the one letter that grows when it is lowered
    for match in (match for pattern in _NAMED_KEYS for match in pattern.finditer(lowered)):
        value = _trimmed(text[match.start(1) : match.end(1)])
        if len(value) >= 20 and _is_a_value(value) and _RANDOM_RUN.search(value) and re.search(r"\d", value):
            yield "an API key or a token", match
    for match in (match for pattern in _PASSWORDS for match in pattern.finditer(lowered)):
        value = _trimmed(text[match.start(1) : match.end(1)])
        if _is_a_value(value) and not _is_prose(value, goes_on=bool(_LINE_GOES_ON.match(text, match.end()))):
            yield "a password", match
    yield from (("a password in a URL", match) for match in _IN_URL.finditer(text) if _is_a_value(match[1]))
    yield from (("a private key", match) for match in _PRIVATE_KEY.finditer(text))
    for kind, pattern in _KEYS:
        yield from ((kind, match) for match in pattern.finditer(text) if not _is_example(match[1]))
    for match in _MODEL_KEY.finditer(text):
        if _RANDOM_RUN.search(match[1]) and not _is_example(match[1]):
            yield "an API key (DeepSeek, OpenAI, Anthropic or the like)", match


def _trimmed(value: str) -> str:
    return value.removesuffix("**").rstrip(",;:)}").removesuffix(".")


def _is_a_value(value: str) -> bool:
    return any(map(str.isalnum, value)) and not _PLACEHOLDER.search(value) and not _NOT_A_VALUE.match(value)


def _is_example(key: str) -> bool:
    """Only the ends count, since a long key can spell a word by chance."""
    return bool(_PLACEHOLDER.search(key[:24])) or key.endswith(("EXAMPLE", "xxxx", "XXXX"))


def _is_prose(value: str, *, goes_on: bool) -> bool:
    """One word with nothing after it is taken for a weak password, unless it describes one."""
    if len(value) < 4:
        return True
    return bool(_WORDS.fullmatch(value)) and (
        goes_on or len(value) < 6 or bool(_DESCRIPTION.fullmatch(value))
    )


def as_text(data: bytes) -> str:
    """Keys are ASCII, so they show in any encoding once UTF-16's NULs are gone."""
    return data.replace(b"\0", b"").decode(errors="replace")


def digests_in(versions: Iterable[bytes]) -> set[str]:
    return {secret.digest for data in versions for secret in find_secrets(as_text(data))}


def line_of(secret: Secret, text: str) -> int:
    before = text[: secret.start]
    return before.count("\n") + before.count("\r") - before.count("\r\n") + 1


def refuse_secrets(config: Config, data: bytes, before: bytes | None = None) -> None:
    """For a write tool. What `before` holds is not new, so a file with a secret can still be edited."""
    found = find_secrets(as_text(data)) if config.secret_scan else []
    known = digests_in([before or b""]) if found else set()
    if new := next((secret for secret in found if secret.digest not in known), None):
        raise SecretError(
            f"The text holds what looks like {new.kind}, so nothing was written. Save where the secret is "
            "kept instead. If it is no secret, the user can type it into the file and run "
            "`dsh-memsync resolve --allow PATH`."
        )
