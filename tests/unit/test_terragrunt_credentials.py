"""What a unit's snapshots and reviews must not hold."""

import base64

import pytest

from tfstages.model.secrets import MASK, Secrets
from tfstages.terragrunt import credentials

GENERATED = """
terraform {
  backend "pg" {
    conn_str    = "postgres://deployer:%(secret)s@db/states"
    schema_name = "shop"
  }
}
provider "aws" {
  alias      = "eu"
  region     = "%(region)s"
  secret_key = "%(secret)s"
}
"""


def test_a_snapshot_has_no_credential_and_a_checkout_gets_todays():
    stored = credentials.left_out((GENERATED % {"secret": "stale", "region": "old"}).encode())
    assert b"stale" not in stored
    today = (GENERATED % {"secret": "fresh", "region": "new"}).encode()
    assert credentials.put_in(stored, today).decode() == GENERATED % {"secret": "fresh", "region": "old"}


@pytest.mark.parametrize("user", ["al", "bob", "carl"])
def test_a_secret_is_masked_inside_the_base64_of_a_longer_text(user):
    (secrets := Secrets()).learn("TopSecret999")
    encoded = base64.b64encode(f"{user}:TopSecret999@host".encode()).decode()
    assert len(secrets.scrub(encoded).replace(MASK, "")) <= len(encoded) - 12
