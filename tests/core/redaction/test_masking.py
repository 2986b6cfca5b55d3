import json
from base64 import b64decode, b64encode

import pytest

from context_lab.core import Call, LinkedSequence
from context_lab.core.redaction.masking import SecretMasker

SECRET = "3f9a1c7e-5b2d-48f0-a6c4-e8b1d7f3a5c9"


def create_masker(value):
    masker = SecretMasker()
    masker.scan_value(value)
    return masker


@pytest.mark.parametrize(
    ("secret", "text", "expected"),
    [
        (SECRET, f"used{SECRET}once", "used[masked]once"),
        (SECRET, f"Deploy with {SECRET[:17]}…", "Deploy with [masked]…"),
        (SECRET, f"[clipped] {SECRET[10:]} ends", "[clipped] [masked] ends"),
        ("Tr0u!b4d0r", "Tr0u", "[masked]"),
        ("correcthorse", "Log in with correcth…", "Log in with [masked]…"),
        ("correcthorse", "That is correct.", "That is correct."),
        ("p@ss/w0rd", "?p=p%40ss%2Fw0rd", "?p=[masked]"),
        ('pa"ss\\word1', r'sent "pa\"ss\\word1"', 'sent "[masked]"'),
        ("mellon", "mellon, not watermellons", "[masked], not watermellons"),
    ],
)
def test_a_scanned_secret_is_masked_in_derived_text(secret, text, expected):
    assert create_masker({"password": secret}).mask_text(text) == expected


@pytest.mark.parametrize(
    "value",
    [
        {"password": 48151623},
        {"api_keys": ["first-entry", SECRET]},
        {"env": [{"name": "API_TOKEN", "value": SECRET}]},
        {"body": json.dumps({"config": json.dumps({"token": SECRET})})},
        {"api_key": SECRET, "owners": {SECRET: "admin"}},
    ],
)
def test_json_in_a_string_stays_valid_and_is_masked_like_the_parsed_value(value):
    masked = SecretMasker().mask_value(value)
    assert SECRET not in str(masked) and "48151623" not in str(masked)
    assert SecretMasker().mask_text(json.dumps(value, indent=1)) == json.dumps(masked, indent=1)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16"])
def test_a_base64_text_document_is_masked_in_its_own_encoding(encoding):
    prefix = "data:text/csv;base64,"
    url = prefix + b64encode(f"café\nAPI_KEY={SECRET}\n".encode(encoding)).decode()
    masked = SecretMasker().mask_text(url).removeprefix(prefix)
    assert b64decode(masked).decode(encoding) == "café\nAPI_KEY=[masked]\n"


@pytest.mark.parametrize(
    "template",
    [
        "https://x.test/?next=%2Fv1%3Fapi_key%3D{}",
        "https://x.test/?q=use%20sk-{}%20now",
        "user,api_key\napp,{}\n",
        "Results:\n| user | Password |\n|--|--|\n| app | {} |\n",
        "id\tAccessToken\n1\t{}",
    ],
)
def test_a_secret_is_masked_in_percent_encoding_and_in_a_labelled_column(template):
    masked = SecretMasker().mask_text(template.format("Zq2x9Lm3Vb9Tr2Kd5Wn4"))
    assert "Lm3Vb9" not in masked
    assert "[masked]" in masked


def test_a_table_without_secrets_is_unchanged():
    text = "name,max_tokens,key,password_hint\nsmall,100000,customer_id,pet2019\n"
    assert SecretMasker().mask_text(text) == text


def test_a_secret_in_any_branch_of_a_shared_message_list_is_found():
    prefix = LinkedSequence().append({"role": "user", "content": "Hi"})
    branches = [
        prefix.append({"role": "user", "content": text}) for text in ("Ok", f"api_key={SECRET}")
    ]
    masker = SecretMasker()
    masker.scan_calls(
        Call("openai-chat", {"messages": messages}) for messages in (prefix, *branches)
    )
    assert masker.mask_text(f"used {SECRET}") == "used [masked]"
