"""Secrets as people write them, and the prose that only looks like it."""

import hashlib
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dsh_memsync.config.load import load
from dsh_memsync.config.model import Source
from dsh_memsync.formats.encoding import salvage_text
from dsh_memsync.formats.names import slug
from dsh_memsync.formats.paths import note_paths
from dsh_memsync.store.secrets.masking import masked, masked_together
from dsh_memsync.store.secrets.scan import find_secrets

STRONG, HEX_40 = "Xk9mQ2vL7q", "9fceb02d0ae598e9" + "5dc970b74767f19372d61af8"
UUID, RANDOM = "7c9e6679-7425-40de-" + "944b-e07fc1f90ae7", "Zk3Qw9Lm2Xv7Bn4R" + "t6Yp1Hs8Jd5Fg0Ca3EuW"
PASSWORDS = (STRONG, "hunter2", "Summer2024!", "Tr0ub4dor&3", "woaini1314", "P@ssw0rd#77", "839201", HEX_40)
KEYS = (HEX_40, UUID, RANDOM, HEX_40[:32], STRONG, "qzvkwpxhtrbnmdlsgjcfyuae")

# "§" stands for the value.
PASSWORD_FORMS = (
    *("The password for the NAS is §.", "My password's §", "I changed the wifi password to § today."),
    *("The password is now `§`", "the password was reset to **§**.", "password (router): §", "pw: §"),
    *("Password for ann@example.org: §", "§ is the wifi password.", "Use § as the password", "Password - §"),
    *("user admin, password §", "password -> §", "user/password: admin / §", "login: admin / §"),
    *("| site | password |\n|---|---|\n| nas | § |", "|站点|密码|备注|\n|-|-|-|\n|nas|`§`|旧的|"),
    *("site | **Password**\n--- | ---\nnas | §", "| user | ann |\n|---|---|\n| Password | § |"),
    *("name,username,password\nnas,ann,§", "site\tpassword\nnas\t§", "Password:\n§", "## 密码\n\n§"),
    *("The password is:\n\n```text\n§\n```", "Passwords:\n- nas: §", "**Password**\n> §", "密码如下：\n1. §"),
    *("password: |\n  §", "路由器的密码改成了 §", "密码改成了§，别忘了", "密码我已经设为“§”。", "口令：　§"),
    *(
        "密码§",
        "wifi密码 §",
        "密碼為§",
        "§是新的密码",
        "把密码从旧的换成「§」",
        "密码（路由器）：§",
        "密码＝§",
    ),
    *("DB_PASS=§", "export MYSQL_PWD='§'", '{"dbPassword": "§"}', 'smtp_pass = "§"', "PASSWORD_PROD=§"),
    *("<password>§</password>", "'password' => '§',", "- name: DB_PASSWORD\n  value: §", "requirepass §"),
    *("Server=db;Uid=sa;Pwd=§;Encrypt=true", "host=db password=§ dbname=app", "app:§@tcp(db:3306)/app"),
    *("postgres://app:§@db.example.org/app", "jdbc:mysql://db/app?user=a&password=§&ssl=true"),
    *(
        "mysql -u root -p§ app",
        "psql --password § -h db",
        "curl -u ann:§ https://host",
        "sshpass -p '§' ssh a",
    ),
    *("redis-cli -h db -a §", "docker login -u ann -p §", "CREATE USER a IDENTIFIED BY '§';"),
    *("ALTER ROLE a WITH PASSWORD '§';", "machine host login ann password §", 'setx DB_PASSWORD "§"'),
    *("密　码：§", "口 令: §", "net user bob § /add", 'net user "Bo Li" "§"'),
    *(r"net use Z: \\nas\share /user:home\bob §", r"net use \\nas\share § /user:bob"),
    "<table><tr><td>Password</td><td>§</td></tr></table>",
    '<TR>\n  <TH class="a"><b>密码</b></TH>\n  <TD>\n    <code>§</code>\n  </TD>\n</TR>',
    "<table><tr><th>site</th><th>Password</th></tr>\n<tr><td>nas</td><td>§</td></tr></table>",
    "**我**：What is the password?\n\n## 10:16 · turn 2\n\n**你**：§",
    "**我**：请告诉我密码，我来登录。\n\n我不会保存。\n\n## 10:16 · turn 2\n\n**你**：好，是 §，谢谢",
)
KEY_FORMS = (
    *("token: §", "The Gitea token is §.", "API key for the weather service: §", "§ is my API key"),
    *(
        "令牌改成了§",
        "高德的 key 是 §",
        "密钥为：§。",
        "AppSecret：§",
        "GITEE_TOKEN=§",
        "MAPS_KEY=§",
        "token §",
    ),
    *("Authorization: Bearer §", "Authorization: token §", "curl -H 'X-Api-Key: §' host", "cli --token §"),
    *(
        "https://host/feed?token=§&page=2",
        "| service | API key |\n|---|---|\n| maps | § |",
        "Token:\n```\n§\n```",
    ),
)


@pytest.fixture
def config(tmp_path):
    return load(Source(tmp_path, tmp_path / "config.yml"))


def values_in(text):
    return [text[secret.start : secret.end] for secret in find_secrets(text)]


@pytest.mark.parametrize(
    ("form", "values"),
    [*((form, PASSWORDS) for form in PASSWORD_FORMS), *((form, KEYS) for form in KEY_FORMS)],
)
def test_a_labelled_value_is_found_whatever_its_shape_and_however_it_is_saved(config, form, values):
    for value in values:
        text = f"A note.\n\n{form.replace('§', value)}\n\nThe end.\n"
        assert values_in(text) == [value], text
        assert masked(config, text) == text.replace(value, "[secret]")
        [secret] = find_secrets(text)
        assert secret.line == text[: text.index(value)].count("\n") + 1
        for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "gbk"):
            [saved] = find_secrets(salvage_text(text.replace("\n", "\r\n").encode(encoding)))
            assert (saved.line, saved.digest) == (secret.line, secret.digest)


@pytest.mark.parametrize(
    "text",
    [
        *("My card's PIN is «4821».", "PIN: «0042»", "门禁码是«8842»", "密码：«１２３４５６７»"),
        *("the wifi password is «swordfish».", "password: '«p@ss w0rd here»'", "password: «ab9'cd7x»"),
        *("passphrase: «correct horse battery staple»", "邮箱授权码：«qzvkwpxhtrbnmdls»"),
        *("ssh pwd: «hunter2»", f"REDIS_AUTH=«{STRONG}»", "JWT_SECRET=«mysupersecretvalue»"),
        *("SECRET_KEY = '«dev-8x!k2@p9z#q4w»'", "my password is «Sunshine»", "The password is «pässwörd99»"),
        *("Q: what's the wifi password?\nA: «Blue7Tiger»", "I set the password to «swordfish»."),
        *(f"My git token is «{HEX_40}»", f"To fix it, the shared token is «{HEX_40}»", "密码是«abc123.com»"),
        *(
            "密码改成了«UzrbabNviS»",
            "Use «auV&YQtKm&kLPmPp» as the password",
            "Password - «%l3nGvZ%2cWVcCO8»",
        ),
        *("Password:\n«%^YmvlDkCyEHF*rg»", "postgres://app:«8^J@@XKs@SAs&@q&»@db.example.org/app"),
        *(
            "wifi密码 «12345678a»",
            "the password is «520131abc»",
            "密码：«woaixiaoming»",
            "密码改成了«zhangwen»",
        ),
        *(
            "邮箱 zs@163.com / «Zs19900812!»",
            f"ann@example.org----«{STRONG}»",
            "邮箱：zs@163.com/«Zs@199008»",
        ),
        *(
            f"BitLocker 恢复密钥：«{'-'.join(['123453'] * 8)}»",
            f"Recovery Key:\n\n\t«{' '.join(['654312'] * 8)}»",
        ),
        *(f"API key: «0x{HEX_40}»", f"token: «0x{HEX_40}{HEX_40[:24]}»", "PIN code «560001» opens it"),
        *("密码是手机号：«13812345678»", "密码锁：«827364»", "## Passwords\n- Bitwarden\n- «keepass1990»"),
        "**我**：And the card's PIN?\n\n## 10:16 · turn 2\n\n**你**：«4821»",
        "**我**：密码是什么？\n\n## 10:16 · turn 2\n\n**你**：«woaixiaoming»",
        "requirepass «tO%Hwj7OoWZOcwA4»",
        f"Changed the NAS password today. Try «{STRONG}» next time.",
        f"What is the wifi password?\n«{STRONG}»",
        f"I rotated the token on Monday and the new one is «{HEX_40}»",
        f"https://«{HEX_40}»@git.example.org/a.git",
        *("https://ann:«p@ssw0rd»@host.org/x", "postgres://app:«admin»@db.example.org/app"),
        "password changed from «hunter2» to «hunter33»",
        f"token: «{RANDOM * 20}»",
        f"Passwords:\n- nas: «hunter2»\n- 路由器：«{STRONG}»\n- mail «aB3dE5fG7h» since May",
        f"| a | password | token |\n|-|-|-|\n| b | «hunter2» | «{UUID}» |\n| c | «839201» | none |",
        f"  -----BEGIN PRIVATE KEY-----\n  «{RANDOM}\n  {RANDOM}\n  QUJD»\n  -----END PRIVATE KEY-----",
        f"glpat-«{RANDOM}.01.0a1b2c3d4»",
    ],
)
def test_each_secret_is_found_whole(text):
    assert values_in(text.replace("«", "").replace("»", "")) == [
        p.partition("»")[0] for p in text.split("«")[1:]
    ]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "## Passwords\n- 1Password\n- KeePass2Android\n- Enpass6",
            "密码锁型号：DDL708-V",
            "密码器序列号是 A8812345",
        ),
        *(f"密钥指纹：SHA256:{RANDOM}", "令牌合约地址：TR7NHqjeKQxGTCi8q8ZY4pL8", "密码键盘品牌：K380s2"),
        *("PIN code 560001 Bangalore", "12 MG Road, Pune, PIN: 411001", f"Token: 0x{HEX_40} (DAI contract)"),
        *(
            "password: rotating",
            "password: pending",
            "password 600000ms",
            "net user bob /delete",
            "net user bob *",
        ),
        *(r"net use Z: \\nas\share /user:bob /persistent:yes", "ann@example.org / 13812345678"),
        *(
            "zs@163.com / zs1990@qq.com",
            "<tr><td>Password</td><td>required</td></tr><tr><td>ab12cd34</td></tr>",
        ),
        "**我**：What is the password?\n\n## 10:16 · turn 2\n\n**你**：thanks",
        "**我**：The password is changed.\n\n## 10:16 · turn 2\n\n**你**：now restart web01prod",
    ],
)
def test_what_only_stands_near_a_label_is_no_secret(text):
    assert values_in(text) == []


def test_everyday_notes_about_passwords_raise_no_alarm():
    text = Path(__file__).with_name("everyday_notes.txt").read_text(encoding="utf-8")
    assert values_in(text) == []
    assert [line for line in text.splitlines() if find_secrets(line)] == []


@pytest.mark.parametrize(
    "title",
    [
        *(f"ghp_{RANDOM}", f"my key sk-{HEX_40[:32]}", f"glpat-{RANDOM[:20]}", f"AIza{RANDOM[:35]}"),
        *(
            f"NAS password: {STRONG}",
            "The wifi password is hunter2",
            f"路由器密码改成了{STRONG}",
            "密码：839201",
        ),
        *(f"token {HEX_40}", f"token={UUID}", f"DB_PASS={STRONG}"),
    ],
)
def test_a_secret_is_found_in_a_file_name_and_in_a_slug(title):
    path = next(note_paths(title, datetime(2026, 10, 12, 9, 15, tzinfo=UTC)))
    for text in (f"notes/{title.replace(':', '')}.md", slug(title), path, f"Add {path} and more"):
        assert find_secrets(text), text


@pytest.mark.parametrize(
    "title",
    [
        *("Password reset flow v2", "passwords 2026", "password 20261012", "token bucket 2", "密码管理 2026"),
        *(
            "The password is missing",
            "Secret Santa 2026",
            "pin numpy 1.26",
            "sk-learn pipeline 2026q1",
            "密码",
        ),
        *(
            "asia trip 2026",
            "password oauth2",
            f"fix token {HEX_40[:7]}",
            "hf transformers4 notes",
            "key 2026",
        ),
    ],
)
def test_an_ordinary_file_name_is_no_secret(title):
    for path, _ in zip(note_paths(title, datetime(2026, 10, 12, 9, 15, tzinfo=UTC)), range(2), strict=False):
        assert find_secrets(path) == find_secrets(f"notes/{title}.md") == []
        assert find_secrets(title) == find_secrets(slug(title)) == []


@pytest.mark.parametrize(
    ("text", "digested"),
    [
        ("password: hunter2, or so", ["hunter2,"]),
        ("the password is hunter2.", ["hunter2."]),
        ("PASSWORD = 'p@ss w'", ["p@ss"]),
        (f"https://host/?token={RANDOM}&page=2", [f"{RANDOM}&page=2"]),
        (f"token: {RANDOM * 9}", [(RANDOM * 9)[:200]]),
        (f"my token is ghp_{RANDOM}", [f"p_{RANDOM}"]),
        (f"API_KEY=sk-{RANDOM}", [RANDOM]),
        (f"OPENAI_KEY=sk-{RANDOM}", [RANDOM]),
        (f"token: gldt-{RANDOM}", [f"gldt-{RANDOM}"]),
        (f"https://ci:gldt-{RANDOM}@host.org/a", [f"gldt-{RANDOM}"]),
        (f"glpat-{RANDOM}.01.0a1b2c3d4", [RANDOM]),
    ],
)
def test_a_secret_that_was_allowed_keeps_its_digest(text, digested):
    digests = [hashlib.sha256(value.encode()).hexdigest()[:16] for value in digested]
    assert [secret.digest for secret in find_secrets(text)] == digests


def test_two_secrets_that_start_alike_have_different_digests():
    first, second = find_secrets("password: pässwörd99\npassword: pünktlich7")
    assert first.digest != second.digest


def test_text_that_was_appended_in_another_encoding_is_scanned_too():
    line = f"password: {STRONG}\n"
    assert values_in(salvage_text("笔记\n".encode("utf-16") + line.encode())) == [STRONG]
    assert values_in(salvage_text(b"note\n" + line.encode("utf-16-le"))) == [STRONG]


def test_a_repeat_and_an_answer_are_masked_too(config):
    assert (
        masked(config, "password: hunter2\n\nI typed hunter2.") == "password: [secret]\n\nI typed [secret]."
    )
    assert masked_together(config, ["The wifi password?", STRONG], 99) == ["The wifi password?", "[secret]"]


def test_masking_hides_all_that_is_found_in_any_jumble(config):
    chance, forms = random.Random(16), (*PASSWORD_FORMS, *KEY_FORMS, "§", "[secret]", "sk-§", "a-§.md")
    for _ in range(500):
        values = chance.sample((*PASSWORDS, UUID, RANDOM), k=4)
        text = "".join(chance.choice(forms).replace("§", v) + chance.choice(" \n,，|'") for v in values)
        hidden = masked(config, text)
        assert find_secrets(hidden) == [], text
        assert [value for value in values_in(text) if value in hidden] == [], text
