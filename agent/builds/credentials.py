"""Recognises credentials by their names and forms, in variables and in files."""

import re

# Matched against one word of a name in capitals: TOKEN fits NPM_TOKEN, and not TOKENIZERS.
_SECRET_WORD = re.compile(
    r"\w*(TOKEN|SECRET|CREDENTIAL|COOKIE|WEBHOOK|(API|ACCESS|SECRET|PRIVATE|PRIV|SSH|SSL|GPG)KEY)S?"
    r"|KEYS?|PAT|AUTH|AUTHORIZATION|JWT|DSN|SESSION|CREDS"
)
_PASSWORD_WORD = re.compile(r"\w*(PASSW\w*|PASSPHRASE|PASSFILE|ASKPASS|SSHPASS)|PASS|PWD")
# A name that ends in one of these tells something about a secret, and does not hold it.
_SETTING_WORD = re.compile(
    r"SIZES?|LEN|LENGTH|BITS|COUNT|TYPE|CLASS|MODE|FORMAT|ALGORITHM|DISTRIBUTION|PROVIDERS?|BACKEND"
)
_SWITCH = re.compile(r"|\d|true|false|yes|no|on|off|none|auto", re.IGNORECASE)
_QUANTITY = re.compile(r"\d{1,9}(\.\d{1,3})?([kmg]i?b?|e\d)?", re.IGNORECASE)

PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(?![\"'])"  # A parser quotes the header alone.
    r"|PuTTY-User-Key-File-\d|AGE-SECRET-KEY-1\w{50}"
)
ISSUED_TOKEN = re.compile(
    r"\b(gh[pousr]_\w{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}"  # GitHub and GitLab.
    r"|(AKIA|ASIA)[0-9A-Z]{16}\b|AIza[\w-]{35}|hf_[A-Za-z]{34}"  # AWS, Google and Hugging Face.
    r"|pypi-AgE[\w-]{50,}|npm_[A-Za-z0-9]{36}|xox[abprs]-[\w-]{20,}"  # PyPI, npm and Slack.
    r"|[sr]k_live_\w{20,}|sk-(ant|proj)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}"  # Stripe and LLM APIs.
    r"|hooks\.slack\.com/services/\w+/\w+/\w{20,}"
    r"|bft_[\w-]{32,})"  # Ours.
)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:(?![$%{<])([^/\s@]+)@")
_BEARER = re.compile(r"\bBearer +([\w.~+/=-]+)")
# An ssh address names only an account there. With any other, the user may be a token.
_URL_USER = re.compile(r"(?<!ssh://)(?<=://)[^/\s]+@|(?<=ssh://)[^/\s:]*:[^/\s]+@")
_AFTER_A_LABEL = re.compile(
    r"((?:passw(?:or)?d|[?&](?:access_)?token|[?&]api_?key)=|authorization: *\w+ +)[^\s&;]+",
    re.IGNORECASE,
)
# As in `a: b`, `a: str = "b"`, `f(a="b")`, `environ["a"] = "b"`, `x=1;a=b` or `<a>b</a>`.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,200})["'\]]{0,2}(?:: *str)?[ \t]*[=:>][ \t]*"""
    r"""(?=(?:(?P<quote>["'])(?P<text>(?![$%{<[])(?:(?!(?P=quote)).){6,2000})(?P=quote)"""
    r"""|(?P<word>(?![$%*&=])[^\s"'()\[\]{}<,;]{6,200}+)"""
    r"""(?:(?=[ \t]*(?:[,;}#\r]|</|$))|(?<=\S{200}))))""",  # It ends there, or is very long.
    re.MULTILINE,
)
_RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{16,}$")
_OF_A_SERVICE = re.compile(
    r"(api|access|secret)_?key|client_?secret|(api|auth|access)_?token", re.I
)


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable's name says that its value is a secret, and the value may be."""
    words = _words(name)
    if _SWITCH.fullmatch(value) or _SETTING_WORD.fullmatch(words[-1]):
        return False
    if any(map(_PASSWORD_WORD.fullmatch, words)):
        return True
    return any(map(_SECRET_WORD.fullmatch, words)) and not _QUANTITY.fullmatch(value)


def without_credentials(value: str) -> str:
    """Return an address, or a list of options, without the credentials in it."""
    return _AFTER_A_LABEL.sub(r"\1", ISSUED_TOKEN.sub("", _URL_USER.sub("", value)))


def holds_credential(text: str, *, is_code: bool, is_settings: bool) -> bool:
    """Return whether a file's text has a credential.

    A file that is no settings file is given more doubt, since benchmarks are full of made-up keys.
    """
    if PRIVATE_KEY.search(text) or ISSUED_TOKEN.search(text):
        return True
    if is_settings and _URL_PASSWORD.search(text):
        return True
    if any(map(_RANDOM_LOOKING.match, _URL_PASSWORD.findall(text) + _BEARER.findall(text))):
        return True
    for found in _ASSIGNMENT.finditer(text.replace('\\"', '"')):  # A notebook escapes its code.
        name, value = found["name"], found["text"] or found["word"]
        if is_code and not found["quote"]:  # The value is an expression.
            continue
        if _OF_A_SERVICE.search(name) and _RANDOM_LOOKING.match(value):
            return True
        if is_settings and _is_secret_setting(name, value):
            return True
    return False


def _is_secret_setting(name: str, value: str) -> bool:
    last_word = _words(name)[-1]
    is_password = _PASSWORD_WORD.fullmatch(last_word) or last_word == "SECRET"
    # In data, a `key` is most often no secret, and neither is a `token` that is a word.
    may_be_issued = _RANDOM_LOOKING.match(value) and (name.isupper() or last_word != "KEY")
    is_likely = is_password or may_be_issued or _OF_A_SERVICE.search(name)
    return bool(is_likely) and is_secret(name, value)


def _words(name: str) -> list[str]:
    return re.split(r"[^A-Z0-9]+", name.upper())
