import pytest

from context_lab.core.redaction.credentials import mask_credentials, mask_secrets

RANDOM = "q7Zk2Lm9Xw4Rt6Yb1Nc8Vd3Hf5Jg0PsAeUiO"


@pytest.mark.parametrize(
    "template",
    [
        "my key is sk-{}.",
        "sk-proj-{}",
        "sk-ant-api03-{}",
        "ghp_{}",
        "hf_{}",
        "xoxb-{}",
        "AIza{}",
        "sk_live_{}",
        "Authorization: Bearer {}",
        "OPENAI_API_KEY={}",
        '{{"api_key": "{}"}}',
        r'{{"text": "{{\"token\": \"{}\"}}"}}',
        r'"first line\nsk-{}"',
        "密钥是sk-{}",
        "postgres://admin:{}@db.example/x",
        "https://example.com/a?key={}&b=1",
        "password: {}",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_masked_and_masking_again_changes_nothing(template):
    masked = mask_secrets(template.format(RANDOM))
    assert RANDOM not in masked
    assert "[masked]" in masked
    assert mask_secrets(masked) == masked


def test_a_key_of_one_repeated_letter_is_masked():
    assert mask_secrets("use sk-" + "a" * 40 + " here") == "use [masked] here"


@pytest.mark.parametrize(
    "text",
    [
        "the task-force-for-risk-management-2024 met",
        "max_tokens: 4096",
        "order #12345",
        "password = getpass()",
        "token = tokenizer.encode(text)",
        "Basic understanding of it",
        "commit 1fe497f1d9f45a07eee55d97fe185e020560f9c7",
        "https://example.com:8080/a@b",
        "sk-learn-compatible-estimators",
        "the password is required",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert mask_secrets(text) == text


@pytest.mark.parametrize("fragment", ["a", "sk-", "eyJ", "token=", "://", "-----BEGIN ", " "])
def test_masking_a_long_repetition_terminates(fragment):
    assert len(mask_secrets(fragment * 100_000)) > 0


def test_a_function_may_have_a_parameter_named_like_a_credential():
    schema = {"type": "object", "properties": {"headers": {"type": "string"}}}
    for tool in ({"type": "function", "parameters": schema}, {"name": "f", "input_schema": schema}):
        request = {"tools": [tool]}
        assert mask_credentials(request) is request


@pytest.mark.parametrize("secret", ["3f9a1c7e5b2d48f0a6c4e8b1d7f3a5c9", RANDOM])
@pytest.mark.parametrize(
    "template",
    [
        "AZURE_OPENAI_KEY={}",
        "export MISTRAL_API_KEY='{}'",
        "SECRET_KEY_BASE={}",
        'os.environ["COHERE_KEY"] = "{}"',
        '{{"clientSecret":"{}"}}',
        "- name: API_TOKEN\n  value: {}",
        "Ocp-Apim-Subscription-Key: {}",
        "Authorization: Token {}",
        "Cookie: theme=dark; sid={}",
        "https://example.com/v1?access_token={}&page=2",
        "AccountName=a;AccountKey={};Suffix=b",
        "**API key:** `{}`",
        "My API key is {}.",
        "deploy --api-key {} --force",
        "curl -u admin:{} https://example.com",
        "<apiKey>{}</apiKey>",
    ],
)
def test_a_labelled_secret_is_masked_and_its_context_is_unchanged(template, secret):
    assert mask_secrets(template.format(secret)) == template.format("[masked]")


@pytest.mark.parametrize("template", ["DB_PASSWORD={}", "password: {}", "Server=a;Pwd={};"])
def test_a_password_of_plain_words_is_masked(template):
    assert mask_secrets(template.format("correcthorse")) == template.format("[masked]")


@pytest.mark.parametrize(
    "code",
    [
        "max_tokens=100",
        "sorted(rows, key=lambda row: row.id)",
        "connect(password=password, api_key=settings.s3_key)",
        "def login(password: str, token: SecretStr):",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "DB_PASSWORD=${DB_PASSWORD}",
        'api_key="your-api-key"',
        '{"key": "reports/2026/summary-10.json", "sort_key": "created_at"}',
        '{"next_page_token": "q7Zk2Lm9Xw4Rt6Yb1Nc8"}',
        "SSH_KEY_PATH=/home/app/.ssh/id_ed25519",
        "PWD=/home/app",
    ],
)
def test_code_and_placeholders_are_not_masked(code):
    assert mask_secrets(code) == code
