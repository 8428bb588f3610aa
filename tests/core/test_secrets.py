import json
from urllib.parse import quote

import pytest

import evalkit
from evalkit import (
    MASK,
    Case,
    CaseId,
    Check,
    Notice,
    Resolver,
    Result,
    RunInfo,
    System,
    SystemId,
    cli,
)
from evalkit_plugins.matching.cases import key_of
from support import PROMPTFOO, plugins_with, promptfoo_row, run_of, tables, write_lines

KEY, OTHER_KEY = ("sk-" + start + "7Lp2Vt9Rk4Wn8Yc3Hd6JfZx1" for start in ("Qm", "Bg"))


@pytest.mark.parametrize("path", sorted(PROMPTFOO.glob("secrets-*")), ids=lambda path: path.name)
def test_no_planted_secret_is_kept(path):
    assert "CANARY" not in repr(tables(path)).upper()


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


def test_a_key_is_masked_in_every_stored_text():
    text = f"a {KEY}"
    fields = dict.fromkeys(["id", "input", "task", "description", "expected"], text)
    case = Case(**fields, vars={text: [text]}, metadata={text: text})
    system = System(text, text, text, template=text, config={"model": text})
    check = Check(text, reason=text, metric=text, expected={"value": text})
    fields = dict.fromkeys(["error", "reason", "prompt", "output", "id"], text)
    result = Result(case, system, **fields, metrics={text: 1}, checks=[check], metadata={"m": text})
    info = RunInfo(
        producer_id=text,
        producer_version=text,
        tags={text: text},
        fields={"case": text},
        lower_is_better=(text,),
        notices=(Notice("odd", text),),
    )
    reader = evalkit.Reader("all", claim=lambda _: None, read=lambda _: [info, result])
    path = write_lines(f"{KEY}.jsonl", [{}])
    for options in ({}, {"suite": text, "system": text, "tags": {"note": text}}):
        found = repr(tables(path, plugins=plugins_with(reader), format="all", **options))
        assert MASK in found
        assert KEY[3:] not in found


def test_a_name_begins_with_the_vars_that_are_not_masked():
    _, [case], _ = tables([Result(Case(vars={"API_KEY": "x", "q": "why"}), passed=True)])
    assert case["name"].startswith("q=why, API_KEY=")


def test_cases_that_the_producer_masked_whole_have_names_of_their_own():
    results = [Result(Case(vars={"token": MASK}, test=n), prompt="ab"[n], score=1) for n in (0, 1)]
    assert {case["name"] for case in tables(results)[1]} == {f"{MASK} (test {n})" for n in (0, 1)}


def test_a_name_is_masked_before_it_is_shortened():
    _, [case], _ = tables([Result(Case(input="word " * 13 + KEY), passed=True)])
    assert KEY[:6] not in case["name"]


@pytest.mark.parametrize("start", range(0, 40, 4))
def test_shortening_a_text_leaves_no_part_of_a_key(start):
    shortened = evalkit.brief("." * start + f" {KEY} and so on, and so forth", 40)
    assert "sk-" not in evalkit.mask(shortened)


def test_a_library_error_quotes_no_key():
    error = evalkit.InputError(f"no metric {KEY}", hint=f"Its fields are {KEY}.")
    assert KEY not in f"{error} {error!r} {error.message} {error.hint}"
    with pytest.raises(evalkit.InputError) as caught:
        run_of(write_lines("r.jsonl", [{f"a long name with {KEY}": "a"}]))
    assert KEY[:8] not in str(caught.value)


def test_an_output_that_is_an_object_is_masked_by_its_names_in_any_format():
    output = {"headers": {"X-Team": "blue"}, "password": "open sesame", "said": "open sesame!"}
    generic = {"id": "a", "passed": True, "output": output}
    for row in (generic, promptfoo_row(0, response={"output": output})):
        _, _, [result] = tables(write_lines("r.jsonl", [row]))
        assert json.loads(result["output"]) == dict.fromkeys(output, MASK) | {"said": f"{MASK}!"}


@pytest.mark.parametrize("options", [{}, {"ignore_vars": ["db_pass"]}])
def test_a_masked_var_is_masked_where_it_was_rendered(options):
    secret = 'p@ss "wörd"/1'
    text = " | ".join([secret, json.dumps(secret)[1:-1], quote(secret, safe="")])
    case = Case(vars={"q": text, "db_pass": secret}, description=text, expected=[text])
    checks = [Check("equals", reason=text, expected=text)]
    result = Result(case, error=text, reason=text, prompt=[text], output=text, checks=checks)
    _, cases, results = tables([Result(Case(id="first"), checks=[Check("a")]), result], **options)
    assert results[1]["output"] == " | ".join([MASK] * 3)
    assert not any(part in repr((cases, results)) for part in ("p@ss", "p%40ss"))


@pytest.mark.parametrize("value", ["a", "test", "password", "1234", "hunter2"])
def test_a_short_or_ordinary_value_does_not_shred_a_text(value):
    output = "a test of the password 1234 by hunter22"
    _, _, [result] = tables([Result(Case(vars={"password": value}), output=output)])
    assert result["output"] == output


@pytest.mark.parametrize(("name", "shown"), [("password", MASK), ("token", "hunter2")])
def test_a_var_that_the_producer_masked_is_found_by_its_place_in_the_template(name, shown):
    system = System("m", template="Say {{ word }} as {{" + name + "}}. Thanks")
    case = Case(vars={"word": "hi", name: MASK})
    result = Result(case, system, prompt="Say hi as hunter2. Thanks", output="I am hunter2")
    assert tables([result])[2][0]["output"] == f"I am {shown}"


def test_an_error_that_quotes_a_key_is_masked_on_the_terminal(capsys):
    cli.warn(f"no case {KEY}")
    assert capsys.readouterr().err == f"warning: no case {MASK}\n"


def test_cases_that_differ_only_in_a_secret_keep_their_keys_and_stay_apart():
    rows = [
        promptfoo_row(n, vars=variables, prompt={"raw": f"Use {key}", "label": "p"})
        for n, (key, variables) in enumerate(
            (key, variables)
            for key in (KEY, OTHER_KEY)
            for variables in ({"q": key}, {"q": key, "f": "file:///a/b.txt"}, {})
        )
    ]
    _, cases, _ = tables(write_lines("r.jsonl", rows))
    true_texts = [
        text
        for key in (KEY, OTHER_KEY)
        for text in (
            json.dumps({"q": key}),
            json.dumps({"f": "file://b.txt", "q": key}),
            f"Use {key}",
        )
    ]
    assert [case["key"] for case in cases] == list(map(key_of, true_texts))
    assert len({case["name"] for case in cases}) == 6
    assert json.loads(cases[1]["var_digests"]) == {"q": evalkit.digest(KEY)}


def test_a_case_stays_masked_when_the_run_shows_a_var_to_be_no_part_of_it():
    stores = {"options": {"storeOutputAs": "db_pass"}, "description": "as hunter2"}
    row = promptfoo_row(0, vars={"q": KEY, "db_pass": "hunter2"}, case=stores)
    _, [case], _ = tables(write_lines("r.jsonl", [row]))
    assert (json.loads(case["vars"]), case["description"]) == ({"q": MASK}, f"as {MASK}")
    assert json.loads(case["var_digests"]) == {"q": evalkit.digest(KEY)}


def test_row_ids_and_metrics_that_are_masked_alike_stay_apart():
    metrics = {KEY: 1, OTHER_KEY: 0}
    rows = [Result(Case(id="a"), id=key, metrics=metrics) for key in (KEY, OTHER_KEY, KEY)]
    _, _, results = tables(rows)
    assert len({result["row_id"] for result in results}) == len(results) == 2
    assert len({metric["name"] for metric in results[0]["metrics"]}) == 2


def systems_with(*keys, **options):
    systems = [System(f"m,api_key={key}", f"http:{key}", template=f"Use {key}") for key in keys]
    return run_of(
        [Result(Case(id="a"), system, passed=True) for system in systems], **options
    ).systems


def test_rotating_a_key_changes_no_system_and_merges_none():
    assert systems_with(KEY) == systems_with(OTHER_KEY)
    assert fingerprint({"db_pass": "old"}) == fingerprint({"db_pass": "new"})
    names = [system.name for system in systems_with(KEY, OTHER_KEY)]
    assert names == [f"m,api_key={MASK}", f"m,api_key={MASK} #2"]


def test_another_resolver_needs_no_masking_of_its_own():
    def identify(sources):
        return [SystemId(s.name, "f", ((0, s),), s.provider) for s in sources[0]]

    resolver = Resolver("own", lambda case: CaseId(case.id), identify_systems=identify)
    systems = systems_with(KEY, OTHER_KEY, resolver="own", plugins=plugins_with(resolver))
    assert len({system.name for system in systems}) == 2
    assert "sk-" not in repr(systems)


def test_vars_can_be_kept_or_hidden():
    results = [
        Result(Case(vars={"secret": "open sesame", "who": "Ana"}), output="Ana: open sesame")
    ]
    run, [case], [result] = tables(results, keep_vars=["secret"], hide_vars=["who"])
    assert json.loads(case["vars"]) == {"secret": "open sesame", "who": MASK}
    assert result["output"] == f"{MASK}: open sesame"
    assert run.options == {"keep-var": ["secret"], "hide-var": ["who"]}
    assert case["key"] == tables(results)[1][0]["key"]


PASSWORD = "Tr0ub4dor-horse"


@pytest.mark.parametrize(
    "row",
    [
        {"db_pass": PASSWORD, "input": f"log in with {PASSWORD}"},
        {"id": "a", "output": {"args": {"password": PASSWORD}}, "reason": f"it sent {PASSWORD}"},
        {"id": "a", "output": json.dumps({"password": PASSWORD}), "reason": f"it sent {PASSWORD}"},
        {"id": "a", "expected": {"password": PASSWORD}, "output": f"I used {PASSWORD}"},
    ],
)
def test_a_password_that_one_field_gives_away_is_masked_in_the_others(row):
    stored = repr(tables(write_lines("r.jsonl", [row | {"passed": False}])))
    assert MASK in stored
    assert PASSWORD not in stored


@pytest.mark.parametrize(
    ("row", "kept"),
    [
        ({"id": "a1b2c3d4e5f6a7b8", "sample_token": "a1b2c3d4e5f6a7b8"}, "'a1b2c3d4e5f6a7b8'"),
        ({"input": "Can an anonymous user log in?", "auth": "anonymous"}, "an anonymous user"),
        ({"id": "a", "output": 'password="postgres"', "reason": "not postgres"}, "not postgres"),
    ],
)
def test_an_id_or_a_word_is_not_masked_because_another_field_has_it(row, kept):
    assert kept in repr(tables(write_lines("r.jsonl", [row | {"passed": False}])))
