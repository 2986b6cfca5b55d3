"""Detect secrets in a string, by a vendor's key format or by the label that precedes the value."""

import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote

_NOT_WORDS = r"(?=[\w-]{0,80}(?:[\dA-Z]|[a-z]{16}))"  # excludes words joined by hyphens
# Space-separated key prefixes, and the pattern for the remainder of such a key.
_KEY_FORMATS = {
    "sk-": rf"{_NOT_WORDS}[\w-]{{16,}}",  # OpenAI, Anthropic and compatible providers
    "sk_live_ sk_test_ rk_live_ rk_test_": r"\w{12,}",  # Stripe
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ hf_ gsk_ npm_ r8_ whsec_ lsv2_ pcsk_ shpat_ dop_v1_ "
    "lin_api_ ntn_ glsa_ sntryu_ sbp_ sb_secret_ pscale_": r"(?=\w{0,30}[A-Za-z\d]{16})\w+",
    "xoxb- xoxp- xoxa- xoxs- xapp- glpat- glrt- xai- pplx- pypi- tvly- nvapi- csk- GOCSPX- PMAK- "
    "pul-": rf"{_NOT_WORDS}[\w-]{{18,}}",
    "AKIA ASIA": r"[0-9A-Z]{16}\b",  # AWS
    "AIza ya29. hvs. dp.pt. dp.st. ATATT3": rf"{_NOT_WORDS}[\w-]{{30,}}",
    "dapi": r"[0-9a-f]{32}",  # Databricks
    "hooks.slack.com/services/": r"[\w/]{30,}",
    "SG.": r"[\w-]{16,99}\.[\w-]{16,}",  # SendGrid
    "eyJ": r"[\w-]{8,2000}+\.[\w-]{8,}+\.[\w-]{8,}",  # JSON web token
    "-----BEGIN": (
        r" [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
    ),
}
_KEY_SUFFIXES = {
    prefix: suffix for prefixes, suffix in _KEY_FORMATS.items() for prefix in prefixes.split()
}

# Lower-case markers, and the pattern that follows each one and captures a credential.
_CREDENTIAL_SYNTAX = {
    "://": r"""[^\s/:@"']{0,100}:([^\s/"']{1,200})@""",
    "curl ": r"""[^\n]{0,300}?(?<= )(?:-u|--user) ["']?[^\s:]{1,100}:([^\s"'\\]{4,200})""",
}
_AUTHORIZATION_SCHEMES = ("bearer ", "basic ", "token ")
_TOKEN = re.compile(r"[\w+/.~-]*[\w+/~-]=*", re.ASCII)
_COOKIE_HEADER = re.compile(r"""cookie\\?["']?: ?\\?["']?([^\n"']{1,4000})""", re.IGNORECASE)

LABEL_KEYWORDS = ("key", "token", "secret", "pass", "pwd", "auth", "credential", "sig", "cookie")
_MAX_LABEL_LENGTH = 60
_LABEL_START = re.compile(r"(?:(?<!\\)[A-Za-z0-9_-])*\Z")
_ASSIGNMENT = re.compile(
    r"""
    [\w-]{0,40}+
    (?P<separator>
        \\?["']?,?\s{1,20}\\?["']?value\\?["']?:\ ?  # a name and value pair
        | [\\"'`*\]]{0,4} [ \t]{0,20} (?::\ ?str\ =|:=|=>|[:=](?!=)) \*{0,2} [ \t]{0,20}
        | \ is:?\ | > | \ (?=\S)
    )
    (?: (?P<quote>\\?["'`]) (?!(?P=quote)) (?P<quoted>(?:[^\n\\]|\\.)+?) (?P=quote)
      | \\?["'`]? (?P<unquoted>(?:[^\s"'`\\,;<>()\[\]{}=:]++[=:]*+){1,4}+) )
    """,
    re.VERBOSE | re.ASCII,
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# These three match a label that is normalised to snake_case.
_PASSWORD_LABEL = re.compile(
    r"(?:pass_?(?:word|wd|phrase)|(?:^|_)pwd|(?:db|smtp|mail|user|admin|root|auth|redis|sql)_?pass)"
    r"s?(?:_|$)"
)
_CREDENTIAL_LABEL = re.compile(
    r"(?:(?:api|access|secret|private|account|auth|subscription|license|master|signing|encryption)"
    r"_?key|(?:api|access|auth|refresh|bearer|bot|session)_?token|secret)s?(?:_|$)"
)
_AMBIGUOUS_LABEL = re.compile(
    r"(?:^|_)(?:keys?|token|pass|auth|authorization|credentials?)(?:_|$)|^sig$|^x_.*_signature$"
)
_NON_SECRET_LABEL = re.compile(
    r"(?:^|_)(?:public|publishable|primary|foreign|sort|partition|cache|idempotency|page|next"
    r"|continuation|pagination)_(?:key|token)"
    r"|_(?:ids?|names?|file|path|dir|ur[il]|type|count|length|field|env|var|header|hash|policy"
    r"|label|prompt|hint|error|message|at|arn|ref|endpoint|method|mode|format|fingerprint)$"
)
_PLACEHOLDER = re.compile(
    r"\[(?:masked|redacted).*|<.*>|\$?\{.*\}|\$[A-Za-z_]+|\$\(.*|%\(?\w*\)?[s%]|[x*.•_-]+"
    r"|(?-i:[A-Z]+(?:_[A-Z]+)+)|(?:your|enter|insert)[ _-].*|(?:~|\.{0,2})(?:/[a-z_.-]+)+/?"
    r"|(?:my|the|new|old)?[ _-]?(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api[ _-]?)?key)"
    r"|none|null|true|false|undefined|str|string|bytes|text|required|optional|hidden|incorrect",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(
    r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|[A-Za-z]*(?:_[A-Za-z]+\d{0,3}|_\d{1,3})+"
)
_PERCENT_ENCODED = re.compile(r"(?<![\w.~%+-])[\w.~+-]*+%[0-7][0-9A-Fa-f][\w.~%+-]*", re.ASCII)
_COLUMN_NAME = re.compile(r"[A-Za-z][\w -]{0,40}")
_COLUMN_KEYWORD = re.compile("pass|pwd|secret|key|token")
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]+")
_LONG_RANDOM_RUN = re.compile(r"[0-9a-fA-F]{16,}|(?=.*\d.*\d).{20,}|[a-z]{24,}|[A-Z]{24,}")


def find_secrets(text: str) -> set[str]:
    """Return the API keys, tokens, passwords and private keys in `text`."""
    encoded_parts = _PERCENT_ENCODED.findall(text) if "%" in text else ()
    decoded_parts = (unquote(unquote(part)) for part in encoded_parts)  # a URL within a URL
    return _find_unencoded(text).union(*map(_find_unencoded, decoded_parts))


def _find_unencoded(text: str) -> set[str]:
    secrets = {
        match[0]
        for prefix in _KEY_SUFFIXES
        if prefix in text
        for match in _compile_key_pattern(prefix).finditer(text)
    }
    # Unlike `text.lower()`, this keeps every character at its index.
    lowercase = text.encode("ascii", "replace").lower().decode()
    finders = (_find_by_syntax, _find_by_label, _find_by_column_header)
    candidates = [value for finder in finders for value in finder(text, lowercase)]
    return secrets.union(value for value in candidates if not _PLACEHOLDER.fullmatch(value))


@cache
def _compile_key_pattern(prefix: str) -> re.Pattern[str]:
    """A key starts a word, or follows an escape sequence such as the two characters `\\n`."""
    start = re.escape(prefix)
    boundary = rf"(?:(?<![A-Za-z0-9]{start})|(?<=\\[nrt]{start})|(?<=\dm{start}))"
    return re.compile(start + boundary + _KEY_SUFFIXES[prefix], re.ASCII)


def _find_offsets(text: str, substring: str) -> Iterator[int]:
    offset = text.find(substring)
    while offset >= 0:
        yield offset
        offset = text.find(substring, offset + 1)


def _find_by_syntax(text: str, lowercase: str) -> Iterator[str]:
    for marker, pattern in _CREDENTIAL_SYNTAX.items():
        if marker in text:
            yield from re.findall(marker + pattern, text)
    for scheme in _AUTHORIZATION_SCHEMES:
        for offset in _find_offsets(lowercase, scheme):
            if token := _TOKEN.match(text, offset + len(scheme)):
                in_header = "authorization" in lowercase[max(0, offset - 20) : offset]
                if _is_random(token[0]) or (in_header and len(token[0]) >= 8):
                    yield token[0]
    for offset in _find_offsets(lowercase, "cookie"):
        if header := _COOKIE_HEADER.match(text, offset):
            yield from filter(_is_random, re.findall(r"=([^\s;\\]+)", header[1]))


def _find_by_label(text: str, lowercase: str) -> Iterator[str]:
    for keyword in LABEL_KEYWORDS:
        secret_end = 0
        for offset in _find_offsets(lowercase, keyword):
            assignment = _ASSIGNMENT.match(text, offset) if offset >= secret_end else None
            if assignment and (secret := _get_assigned_secret(assignment)):
                secret_end = assignment.end()
                yield secret


def _find_by_column_header(text: str, lowercase: str) -> Iterator[str]:
    """Yield the cells of a CSV, TSV or Markdown table whose column is labelled as a secret."""
    if "\n" not in text or not _COLUMN_KEYWORD.search(lowercase):
        return
    delimiter, labels = "", list[str]()
    for line in text.splitlines():
        cells = _split_cells(line, delimiter) if labels else []
        if labels and len(cells) == len(labels):
            yield from (
                cell
                for label, cell in zip(labels, cells, strict=True)
                if _is_secret_cell(label, cell)
            )
        else:
            delimiter, labels = _parse_table_header(line)


def _parse_table_header(line: str) -> tuple[str, list[str]]:
    """Return the delimiter and the snake_case column names, if `line` may label a secret."""
    if _COLUMN_KEYWORD.search(line.lower()):
        for delimiter in "|\t,;":
            cells = _split_cells(line, delimiter)
            if len(cells) > 1 and all(map(_COLUMN_NAME.fullmatch, cells)):
                return delimiter, ["_".join(_WORD.findall(cell)).lower() for cell in cells]
    return "", []


def _split_cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip(' "`') for cell in line.strip(" |").split(delimiter)]


def _is_secret_cell(label: str, value: str) -> bool:
    if " " in value or _NON_SECRET_LABEL.search(label):
        return False
    if _PASSWORD_LABEL.search(label):
        return _is_password(value, is_literal=False, ends_line=False, lacks_separator=False)
    is_labelled = _CREDENTIAL_LABEL.search(label) or _AMBIGUOUS_LABEL.search(label)
    return bool(is_labelled) and _is_random(value)


def _get_assigned_secret(assignment: re.Match[str]) -> str | None:
    """Return the assigned value if its label and its form indicate a secret."""
    text, separator = assignment.string, assignment["separator"]
    value = assignment["quoted"] or assignment["unquoted"].rstrip(".:*")
    if len(value) < 4 or (separator == " " and value.isalpha() and len(value) < 16):
        return None
    label_end = assignment.start("separator")
    label_match = _LABEL_START.search(text, max(0, label_end - _MAX_LABEL_LENGTH), label_end)
    assert label_match
    label, preceding = label_match[0], text[max(0, label_match.start() - 8) : label_match.start()]
    qualifier = re.search(r"(?i)(?:api|access|secret) \Z", preceding)
    name = "_".join(_WORD.findall(qualifier[0] + label if qualifier else label)).lower()
    following = text[assignment.end() : assignment.end() + 1]
    if _NON_SECRET_LABEL.search(name) or (assignment["unquoted"] and following in ("(", "[")):
        return None

    is_password = bool(_PASSWORD_LABEL.search(name))
    in_query = preceding.endswith(("?", "&"))
    if assignment["unquoted"] and (in_query or not is_password):
        value = value.partition("&")[0]
    in_prose = separator.startswith(" is") or (separator == " " and not label.startswith("--"))
    # A value in one of these positions cannot be a variable name or an English word.
    is_literal = not in_prose and bool(
        assignment["quoted"]
        or (separator == ">" and following == "<")
        or (separator == "=" and (label.isupper() or in_query or preceding.endswith(";")))
        or (separator == "=" and label.startswith("--"))
    )
    if is_password:
        ends_line = following in ("", "\n", "\r") and separator in (": ", "=")
        is_secret = _is_password(value, is_literal, ends_line, separator == " " and in_prose)
    elif _CREDENTIAL_LABEL.search(name) or (name == "token" and not in_prose and not is_literal):
        is_secret = _is_credential(value, is_literal, separator == " " and in_prose)
    else:
        is_secret = bool(_AMBIGUOUS_LABEL.search(name)) and separator != " " and _is_random(value)
    return value if is_secret else None


def _is_password(value: str, is_literal: bool, ends_line: bool, lacks_separator: bool) -> bool:
    if is_literal:
        return not (" " in value and "password" in value.lower())
    if len(value) < 6 or _IDENTIFIER.fullmatch(value):
        return False
    if re.search(r"\d", value):
        return not lacks_separator or bool(re.search(r"[A-Za-z]\d|\d[A-Za-z]", value))
    return _is_random(value) or (ends_line and not value[0].isupper())


def _is_credential(value: str, is_literal: bool, lacks_separator: bool) -> bool:
    if _is_random(value):
        return True
    if len(value) < 8 or " " in value or "://" in value or lacks_separator:
        return False
    return is_literal or (bool(re.search(r"\d", value)) and not _IDENTIFIER.fullmatch(value))


def _is_random(value: str) -> bool:
    """Return whether `value` resembles a generated token, and not words, a path or a date."""
    if len(value) < 12 or not _TOKEN.fullmatch(value) or re.search(r"\.[a-z]{2,4}$", value):
        return False
    runs = _ALPHANUMERIC_RUN.findall(value)
    longest_run = max(runs, key=len, default="")
    if len(longest_run) < 8 or re.fullmatch(r"[A-Z]?[a-z]{1,23}", longest_run):
        return False
    mean_word_length = sum(map(len, runs)) / len(_WORD.findall(value))
    has_short_words = mean_word_length < 3.3 and re.search("[A-Za-z]", value)
    may_be_camel_case = len(value) < 16 and not re.search(r"\d", value)
    return bool(
        (has_short_words and not may_be_camel_case) or _LONG_RANDOM_RUN.fullmatch(longest_run)
    )
