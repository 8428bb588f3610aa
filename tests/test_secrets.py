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
