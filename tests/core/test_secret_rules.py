"""What counts as a credential. Key-shaped texts are joined here, so that no scanner finds one."""

import json
import random
import string

import pytest

from evalkit import MASK, Case, Result, mask
from support import tables

BODY = "Qm7Lp2Vt9Rk4" + "Wn8Yc3Hd6JfZx1Bg5Ns0"
HEX = "9f86d081884c7d65" + "9a2feaa0c55ad015"
UUID = "1a583995-c267-40f3-a647-b78fbeb57815"
PEM = (
    "-----BEGIN RSA PRIVATE" + f" KEY-----\n{BODY * 2}\n{BODY}\nab==\n-----END RSA PRIVATE KEY-----"
)
PREFIXES = (
    "sk- sk-proj- sk-ant-api03- sk_live_ ghp_ github_pat_ glpat- hf_ gsk_ xai- pplx- r8_ xoxb- "
    "AIza ya29. npm_ lsv2_pt_ nvapi- fw_ tgp_v1_ csk- wandb_v1_"
)
PLAIN_NAMES = (
    "password api_key apiKey X-API-Key GROQ_KEY ACME_KEY HF_TOKEN_2 OPENAI_API_KEY_PROD jwt "
    "auth_header github_pat db_pass db_pw passcode login_pass mongo_pass ACME_PW password_confirm "
    "api_key_for_tests openai_key_eu "
    "clientSecret Authorization AWS_ACCESS_KEY_ID credentials creds"
)
KEYS = [prefix + BODY for prefix in PREFIXES.split()] + [
    "AKIA" + "Q7LP2VT4RK4WN5YC",
    "hf_" + "QmLpVtRkWnYcHdJfZxBgNsAeIoUyTrEwQa",
    "eyJ" + f"hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.{BODY}",
    "123456789:" + f"AA{BODY}{BODY[:9]}",
    PEM,
]


def stored(texts):
    """Each text as the store would have it, which tests the quick scan as well as the rules."""
    results = [Result(Case(id=str(n)), output=text, passed=True) for n, text in enumerate(texts)]
    outputs = [row["output"] for row in tables(results)[2]]
    assert outputs == list(map(mask, texts))
    return outputs


@pytest.mark.parametrize(
    "around",
    ["{}", "Use {}, then", "é\n{}", "密钥{}。", '"a\\n{}"', "k%3D{}&", "\x1b[1;31m{}\x1b[0m"],
)
def test_a_key_is_known_by_its_shape(around):
    assert stored([around.format(key) for key in KEYS]) == [around.format(MASK)] * len(KEYS)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("curl -H 'Authorization: Bearer {}' x", BODY),
        ("Authorization: Basic {}", "YW5hOmh1bnRlcjI="),
        ("Authorization: Basic {}", "dXNlcjpwYXNz"),
        ("sent Basic {} twice", "dXNlcjpwYXNz"),
        ("basic {}", "YW5hOmh1bnRlcjI="),
        ("Basic {}...", "dXNlcjpwYXNzd"),
        ("Basic {}", BODY),
        ('{{"password": "{}", "n": "a b"}}', "correct horse battery"),
        ('{{"password": "{}"}}', 'say \\"hi\\" twice'),
        ('"{{\\"db_pass\\":\\"{}\\"}}"', "correct horse battery"),
        ("connect(password='{}')", "basic instinct 2"),
        ('client_secret: "{}"', "this is my secret"),
        ('[("user", "ana"), ("api_key", "{}")]', "abc123"),
        ("(b'password', b'{}')", "correct horse battery"),
        ('["Authorization", "Bearer {}"]', "abc123"),
        ('("auth", "{}")', BODY),
        ('"[\\"token\\",\\"{}\\"]"', BODY),
        ('[\n  "X-Api-Key",\n  "{}"\n]', HEX),
        ('{{"name": "X-Api-Key", "value": "{}"}}', "abc"),
        ("{{\n  key: 'password',\n  value: '{}'\n}}", "correct horse battery"),
        ('{{"Name":"token","Value":"{}"}}', BODY),
        ('{{"value": "{}", "name": "X-Api-Key"}}', "abc123"),
        ("[{{'Value':'Bearer {}','Key':'Authorization'}}]", HEX),
        ('{{\\n  \\"value\\": \\"{}\\",\\n  \\"name\\": \\"token\\"}}', BODY),
        ("- name: DB_PASSWORD\n  value: {}", "hunter2"),
        ("- name: DB_PASSWORD\n  type: string\n  value: {}", "hunter2"),
        ('{{"key": "X-Api-Key", "in": "header", "enabled": true, "value": "{}"}}', "abc123"),
        ('{{"key":"api_key","secret":true,"type":"text","required":true,"value":"{}"}}', "abc123"),
        ('"db_password": {{"sensitive": true, "type": "string", "value": "{}"}}', "hunter2"),
        ('{{"value": "{}", "type": "text", "name": "X-Api-Key"}}', "abc123"),
        ('<add key="Password" value="{}"/>', "letmein"),
        ("Authorization: Api-Key {}", BODY),
        ("sent Bearer {}.", BODY),
        ("?h=Bearer%20{}&v=2", BODY),
        ("**API key:** {}", BODY),
        ("<apiKey>{}</apiKey>", BODY),
        ("key=key=token={}", BODY),
        ("use {} here", "sk-" + "proj-abc123def456"),
        ("https://example.com/cb#access_token={}&state=1", "abc"),
        ("https://example.com/v1?key={}&v=2", HEX),
        ("https://example.com/blob?sv=1&sig={}", BODY + "%2B%3D"),
        ("AccountName=a;AccountKey={};EndpointSuffix=b", BODY + "+/=="),
        ("Server=db;Password={};", "letmein"),
        ("postgres://{}@db/app", "ana:p@ss!word"),
        ("https://{}@example.com/repo", BODY),
        ("curl -u {} example.com", "ana:hunter2"),
        ('mysql -u "root" -h db.example.com -p{}', "hunter2"),
        ("mysqldump -u root -p{} shop", "hunter2"),
        ("sshpass -p '{}' ssh ana@example.com", "hunter2"),
        ("docker login -u ana -p {} example.com", "hunter2"),
        ("Authorization: Key {}", BODY),
        ("pretrained=small,api_key={},seed=1", "abc"),
        ("pretrained=small,api_key={}", "my-first-key"),
        ("DB_PASSWORD={}\nDEBUG=1", "super_secret"),
        ("password: '{}'", "$uper9!"),
        ("x-api-key: {}", "QmLpVtRkWnYcHdJfZxBgNsAe"),
        ("export GROQ_KEY={}", BODY),
        ("export OPENAI_API_KEY_PROD='{}'", "abc"),
        ("aws_secret_access_key = {}", f"wJalr/K7MD+{BODY}"),
        ("x-api-key: {}", UUID),
        ("x-api-key:\t{}", HEX),
        ("db_pass: {}", "hunter2"),
        ('{{"password": "{}"}}', 'a\\"b&c'),
        ('"{{\\"token\\": \\"{}\\"}}"', BODY),
        ('os.environ["HF_TOKEN"] = "{}"', BODY),
        ("Incorrect API key provided: {}.", HEX),
        ("run --api-key {} now", BODY),
        ("run --api_key {}", BODY),
        ("run --key {}", "QmLpVtRkWnYcHdJfZxBgNsAe"),
        ("psql --db-password {} app", "hunter22x"),
        ("login --password '{}'", "letmein"),
        ("the API key ({}) expired", BODY),
        ("Bearer\n{}", BODY),
        ("api_key\t{}", BODY),
        ("| api_key | {} |", BODY),
        ("Cookie: {}\nHost: a", f"theme=dark; sid={HEX}"),
        ("https://hooks.slack.com/services/T01/B02/{}", BODY),
    ],
)
def test_a_key_is_known_by_what_stands_around_it(text, secret):
    assert stored([text.format(secret), text.format(MASK)]) == [text.format(MASK)] * 2


def test_ordinary_code_and_prose_are_left_alone():
    texts = [
        f"task-{BODY} and risk-assessment-for-the-year-2024",
        "pip install sk-learn-compatible-estimators; hf_hub_download_with_retries()",
        "token = tokenizer(x); key = keys[0]; sorted(x, key=lambda item: item.rank)",
        "OpenAI(api_key=api_key, password=pw, secret=settings.SECRET)",
        'api_key = os.environ["OPENAI_API_KEY"]; password = input("Password: ")',
        'api_key="YOUR_API_KEY" token="<token>" password="${DB_PASSWORD}" secret="{{secret}}"',
        "if password == other1: pass; password: str; secret_key = self.key1",
        'password = hashed_sha256; STORAGE_KEY = "todos"; print("Password:", name)',
        "private_key: PKCS7PrivateKeyTypes; OID_KEY_USAGE = ExtensionOID.KEY_USAGE",
        "ACCESS_KEY = 'AWS_ACCESS_KEY_ID'; SIGNATURE = 0x08074b50; f(\n  api_key=openai_key\n)",
        "the bearer of bad news; Bearer authentication/authorization; The secret: practice.",
        f"commit {HEX}, request {UUID}, cache_key={HEX}, " + json.dumps({"key": UUID}),
        "ssh://git@example.com/a.git postgres://user:password@localhost/db",
        "https://example.com:8080?mail=me@example.org https://example.com/?code=US&key=name",
        "max_tokens=1024 pass@1: 0.52 eos_token=</s> compatibility=Qm7Lp2Vt9Rk4",
        "token: 0x" + HEX + "12345678",
        "A file starts with -----BEGIN PRIVATE" + " KEY----- and goes on.",
        "Authorization: Basic credentials; <key>CFBundleName</key><password>{{pw}}</password>",
        "Basic Authentication, basic HTML5, Visual Basic 2010, Basic JavaScript, basic TCP/IP",
        '{"password": "Password must be 8 characters", "api_key": "The key of the account"}',
        'input("Password: ") or print("a b"); print("password: " + pw + " is set")',
        'The secret: "practice makes perfect"; {"credentials": "Board certified"}',
        '["password", "email"] ("user", "password", "db1") ["Authorization", "Content-Type"]',
        """[('auth', '0001_initial')] ["auth", "P1"] ["password", "contraseña"]""",
        'get("api_key", "") ("token", "ETH") ("password", "Enter it again") ["password", "{{pw}}"]',
        '{"value": "ETH", "name": "token"} {"value": "4 keys", "name": "monkey"}',
        '{"name": "token", "value": "ETH"} {"name": "password", "type": "string"}',
        "pass --password to set one; sort --key 2,2n; --token $TOKEN; --api-key <key>",
        "| token | price |\nthe next token\nprobabilities; secret (see-the-appendix)",
        "login(user='', passwd='', acct='') f(password=\"\", host=\"\")",
        "let idToken = process.env.NPM_ID_TOKEN; f(cookie_secret=self.COOKIE_SECRET)",
        "find /var/lib/mysql -name x -print; docker login then docker run -d -p 8080:80 x",
        "mysql -u root -p shop; mysql -p$PW shop; docker run --name mysql -p 3306:3306 mysql",
        "docker run -u 1000:1000 x; Authorization: Bearer $TOKEN; sk-" + "x" * 40,
    ]
    assert stored(texts) == texts


def stored_vars(variables):
    results = [Result(Case(vars={name: value}), passed=True) for name, value in variables.items()]
    return {n: v for case in tables(results)[1] for n, v in json.loads(case["vars"]).items()}


@pytest.mark.parametrize("value", ["x", 1234, ["x"]])
def test_a_plain_name_masks_any_value(value):
    names = PLAIN_NAMES.split()
    assert stored_vars(dict.fromkeys(names, value)) == dict.fromkeys(names, MASK)


def test_a_doubtful_name_masks_only_what_looks_like_a_credential():
    names = ["token", "key", "prior_authorization", "acmeKey", "pat", "cookie", "API_KEY_TEAM_A"]
    for value in ("ETH", "C major", "needed", "gpt-4o-mini-2024-07-18", "getUserAccountById2", 7):
        assert stored_vars(dict.fromkeys(names, value)) == dict.fromkeys(names, value)
    for value in (BODY, HEX, UUID, f"Bearer {BODY}", f"sid={HEX}; theme=dark"):
        assert stored_vars(dict.fromkeys(names, value)) == dict.fromkeys(names, MASK)


@pytest.mark.parametrize(
    "pair",
    [
        lambda name, value: [["Accept", "*/*"], [name, value]],
        lambda name, value: [{"name": name, "value": value}],
        lambda name, value: {"Value": value, "type": "text", "Key": name},
    ],
    ids=["list", "object", "reversed"],
)
def test_a_name_masks_the_value_that_it_is_paired_with(pair):
    for name, value in [("X-Api-Key", "abc123"), ("password", "open sesame"), ("token", BODY)]:
        case = Case(vars={"sent": pair(name, value)})
        _, [stored], [result] = tables([Result(case, output=f"got {value}", passed=True)])
        assert json.loads(stored["vars"]) == {"sent": pair(name, MASK)}
        assert result["output"] == f"got {MASK}"
    for harmless in (pair("token", "ETH"), pair("Reset my password", "Step 1"), pair("jwt", 1)):
        assert stored_vars({"sent": harmless}) == {"sent": harmless}


def test_other_names_mask_nothing():
    names = ["commit", "cache_key", "author", "path", "passage", "keyword", "token_id", "monkeys"]
    assert stored_vars(dict.fromkeys(names, HEX)) == dict.fromkeys(names, HEX)


@pytest.mark.parametrize(
    "alphabet",
    [
        string.ascii_letters + string.digits,
        string.ascii_letters + string.digits + "-_",
        string.ascii_lowercase + string.digits,
        string.ascii_letters,
        "0123456789abcdef",
    ],
)
def test_generated_keys_look_like_credentials(alphabet):
    rng = random.Random(1)
    keys = ["".join(rng.choices(alphabet, k=32)) for _ in range(1000)]
    assert [key for key in keys if mask({"token": key}) != {"token": MASK}] == []
    assert [key for key in keys if mask(f"sk-{key}") != MASK] == []


def test_the_quick_scan_misses_nothing_that_the_rules_find():
    pieces = [
        *("api_key", "token", "password", "db_pass", "Bearer ", "key", "code", "Cookie: ", " -u "),
        *("=", ": ", " = ", '"', "'", "\\", "\n", "\t", " ", "?", "&", "@", ":", "://", "é", "\0"),
        *("sk-", "abc", "hunter2", BODY, HEX, PEM, ")", "%3D", ">", "\x1b[0m", "\f", "Basic "),
        *('("password", "', '["token","', '")', '"]', 'secret", "value": "', "\nvalue: ", 'a b"'),
        *("--", "--password ", "(", "|"),
    ]
    rng = random.Random(1)
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(5000)]
    assert sum(MASK in text for text in stored(texts)) > 500


def test_a_buttons_caption_is_kept():
    button = '<button name="change_password" type="submit" value="Save">'
    assert mask(button) == button
