import json
import re

import pytest

import evalkit
from evalkit import MASK
from support import PROMPTFOO, promptfoo_row, run_of, tables, write_lines


@pytest.mark.parametrize("path", sorted(PROMPTFOO.glob("secrets-*")), ids=lambda path: path.name)
def test_no_planted_secret_is_kept(path):
    run, cases, results = tables(path)
    rendered = [row.pop(column) for row in results for column in ("prompt", "output")]
    assert "CANARY" not in repr((run, cases, results)).upper()
    assert set(re.findall(r"canary[\w-]*", str(rendered).lower())) == {"canary-var"}


def fingerprint(config):
    row = promptfoo_row(0, provider={"id": "http", "config": config})
    return run_of(write_lines("r.jsonl", [row])).systems[0].fingerprint


def with_key(key, **settings):
    return settings | {
        "apiKey": key,
        "url": f"https://user:{key}@example.com/v1?key={key}&v=2",
        "headers": {"X-Team": key},
        "auth": {"type": "basic", "user": key},
        "session": {"client_secret": key},
    }


def test_rotating_a_key_does_not_change_the_fingerprint():
    assert fingerprint(with_key("old")) == fingerprint(with_key("new"))
    assert fingerprint(with_key("old")) != fingerprint(with_key("old", temperature=1))
    assert fingerprint(with_key("old", tools=["a"])) != fingerprint(with_key("old", tools=["b"]))


def test_only_harmless_settings_keep_their_values():
    safe = evalkit.safe_config(
        {"max_tokens": 5, "unusual": "hunter2", "AWS_SECRET_ACCESS_KEY": "x"}
    )
    assert (list(safe), safe["max_tokens"]) == (["max_tokens", "unusual"], 5)
    assert "hunter2" not in safe["unusual"]


def test_only_plainly_secret_vars_are_masked():
    plain = {"max_tokens": 5, "commit": "a1" * 32, "key": "C major", "author": "x", "tokens": 3}
    row = promptfoo_row(0, vars=plain | {"API-Key": "x", "db": {"password": "x"}})
    _, [case], _ = tables(write_lines("r.jsonl", [row]))
    assert json.loads(case["vars"]) == plain | {"API-Key": MASK, "db": {"password": MASK}}


def test_urls_in_names_and_errors_lose_their_keys():
    url = "https://me:hunter2@example.com/?api_key=hunter2"
    row = promptfoo_row(
        0, passed=False, failureReason=2, error=f"{url} refused", provider={"id": url}
    )
    assert "hunter2" not in repr(tables(write_lines("r.jsonl", [row])))


@pytest.mark.parametrize(
    "text",
    [
        "Max retries exceeded with url: /v1/models?key={}",
        "POST /v1 HTTP/1.1\nAuthorization: Bearer {}\n\nhello",
        'sent: {{"model": "m", "api_key": "{}"}}',
        "model=m,hf_token={},seed=1",
    ],
)
def test_a_quoted_request_loses_its_key(text):
    old, new = text.format("hunter2-old"), text.format("hunter2-new")
    row = promptfoo_row(0, passed=False, failureReason=2, error=old)
    _, _, [result] = tables(write_lines("r.jsonl", [row]))
    assert result["error"] == text.format(MASK)
    assert fingerprint({"request": old}) == fingerprint({"request": new})
    assert fingerprint({"request": old}) != fingerprint({"request": f"{old} more"})


@pytest.mark.parametrize("name", ["key", "GROQ_KEY", "portkeyVirtualKey", "pfx"])
def test_any_key_among_the_settings_may_be_rotated(name):
    assert fingerprint({"tls": {name: "old"}}) == fingerprint({"tls": {name: "new"}})


def test_webhooks_and_the_reasons_for_failures_lose_their_keys():
    hook = {"type": "webhook", "value": "https://example.com/?token=hunter2"}
    grade = {"pass": False, "reason": f"{hook['value']} refused", "assertion": hook}
    row = promptfoo_row(0, passed=False, gradingResult=grade, case={"assert": [hook]})
    assert "hunter2" not in repr(tables(write_lines("r.jsonl", [row])))


def test_what_only_resembles_a_secret_is_kept():
    plain = {"env": "prod", "headers": ["name", "age"], "max_token": 5, "token_count": 3}
    plain["page"] = "https://example.com?zipcode=10115&mail=me@example.org"
    secret = {"request_headers": {"X-Team": "x"}, "env_vars": ["A=x"], "OPENAI_KEY": "x"}
    assert evalkit.mask(plain | secret) == plain | dict.fromkeys(secret, MASK)


def test_settings_written_as_text_lose_their_keys():
    masked = evalkit.mask({"model_args": "model=m,api_key=hunter2"})
    assert masked == {"model_args": f"model=m,api_key={MASK}"}


def test_an_error_that_speaks_of_tokens_is_kept():
    error = "Unexpected token: undefined, then token: < with max_tokens=100"
    row = promptfoo_row(0, passed=False, failureReason=2, error=error)
    _, _, [result] = tables(write_lines("r.jsonl", [row]))
    assert result["error"] == error


@pytest.mark.parametrize("passed", [True, False])
def test_a_reason_in_any_format_loses_the_keys_in_its_urls(passed):
    reason = "asked https://judge.example/v1?key=hunter2&v=2"
    grade = {"pass": passed, "reason": reason, "assertion": {"type": "llm-rubric"}}
    generic = {"id": "a", "passed": passed, "reason": reason}
    for row in (generic, promptfoo_row(0, passed=passed, gradingResult=grade)):
        _, _, [result] = tables(write_lines("r.jsonl", [row]))
        assert result["reason"] == reason.replace("hunter2", MASK)
        assert "hunter2" not in repr(result)
