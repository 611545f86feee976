import pytest
from hypothesis import given
from hypothesis import strategies as st

from silobuzz.nlp.text.secrets import mask_secrets

# Put together here, so that no scanner takes this file for a leak.
BODY = "x7Kq9Zt2Lm4R" * 3
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{BODY}\n{BODY}"


@pytest.mark.parametrize(
    "token",
    [
        *(prefix + BODY for prefix in ("ghp_", "github_pat_", "glpat-", "xoxb-12-", "AIza", "sc_")),
        *(prefix + BODY for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "whsec_", "npm_")),
        "AKIA" + "Q7ZT2LM4RX7KQ9ZT",
        f"eyJ{BODY}.eyJ{BODY}.{BODY}",
        "sbz_" + "5e" * 32,
        "nsec1" + "q7" * 29,
        PEM + "\n-----END RSA PRIVATE KEY-----",
        PEM,
    ],
)
def test_an_issued_token_is_masked_and_its_sentence_is_kept(token):
    assert mask_secrets(f"the bot uses {token} until March") == "the bot uses [secret] until March"


@pytest.mark.parametrize(
    ("sentence", "secret"),
    [
        ("connect to postgres://app:{}@db.internal/app", "p@ss:w0rd"),
        ("curl -H 'Authorization: Bearer {}' it", "abcdefghijkl"),
        ("send Bearer {} along", BODY),
        ("the password is {}, keep it safe", "hunter2"),
        ("the wifi password is {}", "sunflower"),
        ("the password for the staging db is {} now", "Tr0ub4dor&3"),
        ('my passphrase is "{}" ok', "correct horse battery"),
        ("password: {}", "swordfish"),
        ("the wifi password is “{}”", "purple monkey dishwasher"),
        ("the wifi password is ‘{}’ now", "sunny meadow"),
        ("wifi password: {}", "correct horse battery staple"),
        ("the password is {}, tell nobody", "purple monkey"),
        ("the password’s {}", "hunter2"),
        ("the password's {}", "hunter2"),
        ("the deploy key is {}", "prod_4f9a8b7c6d5e_9a8b7c6d5e4f_1a2b3c4d"),
        ("pw for staging → {}", "hunter22"),
        ("password - {}", "tulipfield9"),
        ("redis-cli -h cache -a {} ping", "s3cr3tpassw0rd"),
        ("sshpass -p {} ssh build", "hunter2"),
        ("password:\n```\n{}\n```", "Winter2026!"),
        ("here is the token:\n```\n{}\n```", "abc123def456ghi789jkl012"),
        ("the password for the shared grafana admin account is {}", "Winter2026!"),
        ("login: admin pass: {}", "Hunter22x"),
        ("db creds: admin / {}", "Xk29!fjqpz"),
        ("use {} as the password.", "Winter2026!"),
        ("пароль: {}", "Qwerty123"),
        ("the PIN is {}", "482913"),
        ("Datadog key: {}", "9f8e7d6c5b4a3928" * 2),
        ("AccountKey={}", f"{BODY}=="),
        ("https://x.test/blob?sv=2020&sig={}", BODY),
        ("api key is {}", "abcdEFGHijklMNOPqrstUVWX"),
        ("curl -u admin:{} https://x.test", "S3cretPw99"),
        ("mysql -u root -p{} prod", "S3cretPw99"),
        ("I changed the password to {} today", "Winter2026"),
        ("login admin, pw {}", "Winter2026"),
        ("export API_KEY={} first", "abcd1234efgh"),
        ("DB_PASS={}", "letmein"),
        ("aws_secret_access_key = {}", f"{BODY}/a+b"),
        ('{{"client_secret": "{}"}}', BODY),
        ("the secret token is {}.", BODY),
        ("https://x.test/hook?token={}", BODY),
        ("grafana login\n**Password:** {}", "hunter2a"),
        ("**Password**: {}", "swordfish"),
        ("__Password:__ `{}`", "swordfish"),
        ("- *password for grafana*: **{}**", "blue moon rising"),
        ("**Password**\n`{}`", "swordfish"),
        ("`password`: {}", "swordfish"),
        ("Password (staging): {}", "swordfish"),
        ("password:\n> {}", "swordfish"),
        ("**API key:** {}", "abcd1234efgh"),
        ("| password | {} |", "hunter2"),
        ("| user | password | note |\n|---|---|---|\n| admin | {} | staging |", "swordfish"),
        ("grafana password:\n```\n{}\n```", "hunter2b"),
        ("the password is\n\n```text\n{}\n```", "swordfish"),
        ("here is the password\n```\n{}\n```", "correct horse battery staple"),
        ("password: ```{}```", "swordfish"),
        ("DB_HOSTNAME    = db1\nDB_PASSWORD    = {}", "hunter2c"),
        ("api_key\t\t=\t{}", "abcd1234efgh"),
        ("password:          {}\nhost:              db1", "swordfish"),
        ("postgres://app:{}@db.internal/app", "s3/hunter2d"),
        ("redis://:{}@cache:6379/0", "12/ab+c/d=="),
        ("https://bot:{}@git.test/a/b@main", "x/y#z"),
        ("password = {}", "correct horse battery staple"),
        ("[db]\npassword = {} # rotate in May", "my dog has fleas"),
        ("I set password = {}, tell nobody", "purple monkey dishwasher"),
        ("password: {}", "spring river stone"),
        ("password: {}", "it's4me"),
        ("temp login for the grafana trial: admin / {}", "Tr1al-Gr4f!2027"),
        ("log in with ann@x.test / {} today", "hunter22"),
        ("user / password: admin / {}", "swordfish"),
        ("the creds are admin:{}", "hunter22"),
        ("the value of the password is {}", "sunflower"),
        ("password={}", "Summer(2026)x"),
        ("password = {}", "john.smith"),
        ("STRIPE_KEY={}", "abc123def456"),
        ("jwt_key = {}", "blue_moon_2024"),
        ("token={}", "a1" * 300),
        ("sort_key=a&" + "x" * 300 + "&password={}", "letmein"),
        ("https://hooks.slack.com/services/{}", f"T01/B02/{BODY}"),
    ],
)
def test_a_labeled_value_is_masked(sentence, secret):
    assert mask_secrets(sentence.format(secret)) == sentence.format("[secret]")


@pytest.mark.parametrize(
    "text",
    [
        "the password policy is strict",
        "the password is in the vault",
        "my password is expired",
        "password hashing uses Argon2id since SEC-1234, in v2.10.3",
        "reset your password for Office365 today",
        "the cache key is user-profile-by-region-2026-v2",
        "the cache key is user_profile_v2_by_account_id",
        "the password is rotated monthly by Priya",
        "the password is pretty weak",
        "password: ask Dana",
        "the password is single use, so request another",
        "the flow is login → password → dashboard",
        "the next ticket is forgot password - AUTH-1234",
        "our rule for the admin password is 16 characters minimum",
        "the password's length, not its complexity, matters",
        "the primary key is customer_order_line_item_2",
        "the password's expired",
        "reset your password - thanks",
        "the public key is " + "de579e4d" * 8,
        "all tests pass on Node20!",
        "the password is wrong again",
        "the token is valid for 30 days",
        "the secret is patience",
        "password: $DB_PASSWORD",
        "max_tokens=4096 and sort_key=created_at",
        "the orders table uses sort_key = created_at_2024",
        "the profile page uses cache_key=users:profile:42",
        "partition_key=Tenant42OrderHistory2024",
        "report_key = sales_by_region_2024",
        "the algorithm for the password is bcrypt",
        "the column for the password is varchar",
        "token = lexer.next_token()",
        "token = tokens[index]",
        "token = current_token",
        "the crash is at `let token = playbackObserver`",
        "const apiKey = configuredValue",
        "page_token = next_page",
        "I forgot my password\nNode20 is out",
        "api_key = settings.OPENAI_API_KEY",
        'password = request.form["password"]',
        "password = await read_password(user)",
        'password = input("Enter it")',
        "password = self.password",
        "def connect(password: str, token=None):",
        "if password == confirmation:",
        "DB_PASSWORD=\nDB_HOST=db1",
        "the password is **expired**",
        "| user | password | notes |",
        "login: web / mobile",
        "the login page is src/login2.tsx",
        "login is broken: AUTH-1234 / AUTH-1235",
        "the login service is localhost:8080",
        "login is at https://x.test/v2/login",
        "http://[::1]:8080/users/@ann",
        "the bearer of bad news",
        "we use sk-learn-style-estimators-everywhere",
        "fixed in 3f786850e387550fdab836ed7e6dc881de23001b",
        "channel 123e4567-e89b-12d3-a456-426614174000",
        "event " + "de579e4d" * 8,
        "see https://example.test:8443/a@b",
    ],
)
def test_ordinary_talk_and_ids_are_not_masked(text):
    assert mask_secrets(text) == text


FRAGMENTS = ["password", "token", " is ", "=", ": ", " ", '"', "ghp_", BODY, "a://u:", "@h", "."]
FRAGMENTS += [
    "“",
    "”",
    "’s ",
    " - ",
    "monkey",
    "**",
    "```",
    "\n",
    " / ",
    "login",
    "|",
    "_key",
    "()",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_masking_is_idempotent(text):
    assert mask_secrets(mask_secrets(text)) == mask_secrets(text)


def test_a_secret_at_the_end_of_a_huge_message_is_masked():
    padding = "password token sk- eyJ ://a: " * 4000
    assert BODY not in mask_secrets(f"{padding}ghp_{BODY}")
