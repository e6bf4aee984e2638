import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from tfstages.model.secrets import MASK, Secrets, without_password
from tfstages.model.text import clean, count, did_you_mean, duration, listing

SECRET = 'p<ss "w&rd"/é!'


def knowing(*values):
    secrets = Secrets()
    secrets.learn(list(values))
    return secrets


@pytest.mark.parametrize(
    "spelling",
    [
        SECRET,
        json.dumps(SECRET)[1:-1],
        r"p\u003css \"w\u0026rd\"/é!",
        quote(SECRET, safe=""),
        quote_plus(SECRET),
        base64.b64encode(SECRET.encode()).decode().rstrip("="),
        base64.b64encode(f"{SECRET}\n".encode()).decode().rstrip("="),
        SECRET.replace("w", "\x1b[31mw\x00"),
    ],
)
def test_a_secret_is_masked_however_it_is_spelt(spelling):
    assert knowing({"nested": [SECRET]}).scrub(f"got {spelling}.") == f"got {MASK}."


@pytest.mark.parametrize("before", ["", "x", "xx"])
def test_a_secret_with_a_tab_is_masked_in_any_column(before):
    assert knowing("left\tright").scrub(f"{before}left\tright") == before + MASK


def test_secrets_that_overlap_leave_no_tail():
    secrets = knowing("abcdef", "defghi", "bcde")
    assert secrets.scrub("<abcdefghi> <abcdef> <bcde>") == f"<{MASK}> <{MASK}> <{MASK}>"


def test_each_line_of_a_secret_is_masked_on_its_own():
    assert knowing("BEGIN\n  c2VjcmV0\nEND KEY\n").scrub("> c2VjcmV0") == f"> {MASK}"


def test_a_secret_learnt_later_is_masked_too():
    secrets = knowing("first")
    assert secrets.scrub("first 123456") == f"{MASK} 123456"
    secrets.learn(123456)
    assert secrets.scrub("first 123456") == f"{MASK} {MASK}"


def test_a_short_secret_is_known_as_a_value_but_not_masked_inside_text():
    secrets = knowing("on", True, "", None)
    assert secrets.scrub("connection True") == "connection True"
    assert secrets.is_secret({"a": ["on"]})
    assert not secrets.is_secret([True, "", None, "one"])


def test_credentials_are_told_by_their_name_or_their_place_in_an_address():
    hidden = ["AWS_SECRET_ACCESS_KEY", "VAULT_TOKEN", "PGPASSWORD", "encryption_key"]
    shown = ["AWS_PROFILE", "TOKEN_FILE", "secret_suffix", "key"]
    secrets = Secrets()
    secrets.learn_credentials({name: f"<{name}>" for name in hidden + shown})
    secrets.learn_credentials({"conn_str": "postgres://me:p@ssword@db/x", "dsn": "host=db password='two words'"})
    assert [name for name in hidden + shown if secrets.scrub(f"<{name}>") == MASK] == hidden
    assert secrets.scrub("p@ssword, two words") == f"{MASK}, {MASK}"


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("postgres://me:pw@db:5432/x", "postgres://db:5432/x"),
        ("postgres://me:p@w@db/x", "postgres://db/x"),
        ("host=db password='a b' user=me", "host=db  user=me"),
        ("https://state:8443/me@prod", "https://state:8443/me@prod"),
    ],
)
def test_an_address_without_its_password(address, shown):
    assert without_password(address) == shown


@pytest.mark.parametrize(
    "control",
    [
        "\x1b[1;31m",
        "\x1b]52;c;aGk=\x07",
        "\x1b]0;title\x1b\\",
        "\x1bPq\x1b\\",
        "\x1bc",
        "\r\x08\x9b",
        "\u202e",
        "\udc80",
    ],
    ids=ascii,
)
def test_what_a_terminal_would_act_on_is_dropped(control):
    assert clean(f"é {control}[id=1]\n\t集") == "é [id=1]\n    集"


def test_a_sequence_that_never_ends_takes_only_its_own_line():
    assert clean("a\x1b]0;title\nb\x1b") == "a\nb"


def test_phrases():
    assert did_you_mean("clutser", ["cluster", "apps"]) == " Did you mean cluster?"
    assert did_you_mean("zzz", ["cluster"]) == ""
    assert [count(number, "stage") for number in (0, 1, 2)] == ["0 stages", "1 stage", "2 stages"]
    assert listing("babcd", most=2) == "b, a and 2 more"
    assert [duration(seconds) for seconds in (-1, 59.9, 65, 3660)] == ["0s", "59s", "1m05s", "1h01m"]
