"""A state that cannot be read is not thereby lost, and one that cannot be locked is not thereby locked."""

import fcntl
import json

import pytest

from support.backends import free_port, use_backend
from support.stack import data

KEY = """
key_provider "pbkdf2" "key" {
  passphrase    = %s
  iterations    = 200000
  hash_function = "sha256"
}
method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
state { method = method.aes_gcm.method }
"""
RIGHT = {"TF_ENCRYPTION": KEY % '"correct horse battery staple"'}


def assert_left_alone(result, cause):
    assert cause in result.text
    for word in ("malformed", "remove it", "move it a", "--reset"):
        assert word not in result.text


def test_an_encrypted_state_without_its_key(one_stack, make_stack):
    stack = one_stack
    stack.configure(data("a"))
    stack.stages(one="a")
    stack.env["TFSTAGES_RECORDS_KEY"] = "a passphrase for the records"
    stack.apply(env=RIGHT)
    whole = (file := stack.root / "terraform.tfstate").read_bytes()
    assert_left_alone(stack.apply(code=1), "key is missing or wrong")
    wrong = {"TF_ENCRYPTION": KEY % '"another long passphrase"'}
    for env in ({}, wrong):
        assert_left_alone(stack.run("recover", "--reset", "--yes", env=env, code=1), "key is missing or wrong")
    block = stack.write("key.tf", 'variable "p" {}', "terraform {\nencryption {", KEY % "var.p", "}\n}")
    assert_left_alone(stack.run("recover", code=1), "encryption key is missing")
    terraform = {"PATH": make_stack("terraform", "other").env["PATH"]}
    assert_left_alone(stack.run("recover", env=terraform, code=1), "only OpenTofu")
    block.unlink()
    assert_left_alone(stack.run("recover", env=terraform, code=1), "only OpenTofu")
    assert file.read_bytes() == whole

    (unsaved := stack.root / "errored.tfstate").write_bytes(whole)
    file.unlink()
    assert_left_alone(stack.run("recover", "--reset", "--yes", code=1), "key is missing or wrong")
    assert not unsaved.exists()
    stack.run("recover", "--yes", env=RIGHT)
    assert set(stack.state(env=RIGHT)) == {"a"}


def test_a_state_that_may_be_whole_is_never_given_up(stack, http_backend):
    use_backend(stack, http_backend.block())
    stack.configure(data("a"))
    stack.stages(one="a")
    stack.run("init")
    newer = json.dumps({"version": 5, "terraform_version": "9.0.0"}).encode()
    http_backend.state = newer
    assert_left_alone(stack.run("recover", "--reset", "--yes", code=1), "newer engine")
    http_backend.state = b"<html>Sign in to the proxy</html>"
    assert "--reset" not in stack.run("recover", "--reset", "--yes", code=3).text
    http_backend.state = b""
    (stack.root / "errored.tfstate").write_bytes(newer)
    assert_left_alone(stack.run("recover", "--yes", code=1), "newer engine")
    assert http_backend.state == b""


def assert_not_locked(result, cause):
    assert cause in result.text
    assert "locked by" not in result.text
    assert "holds the state's lock" not in result.text


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [("apply", 403, "invalid auth"), ("plan", 500, "giving up"), ("recover", None, "/nobody-listens")],
)
def test_a_failure_to_lock_is_the_engines_own_error(stack, http_backend, command, status, cause):
    block = http_backend.block()
    if status is None:
        block = block.replace(" lock_address = ", f' lock_address = "http://127.0.0.1:{free_port()}{cause}" # ')
    stack.write("backend.tf", block)
    stack.configure(data("a"))
    stack.stages({"lock_timeout": "2s"}, one="a")
    http_backend.lock_failure = status
    assert_not_locked(stack.run(command, *["--yes"] * (command != "plan"), code=1), cause)
    assert http_backend.state == b""


def test_a_failure_to_lock_after_the_review_changes_nothing(stack, http_backend):
    stack.write("backend.tf", http_backend.block())
    stack.configure(data("a"))
    stack.stages({"lock_timeout": "2s"}, one="a")
    stack.run("apply", "--detach")
    stack.next_review()
    http_backend.lock_failure = 403
    stack.answer()
    assert stack.wait_for_end().code == 1
    assert_not_locked(stack.run("logs"), "invalid auth")
    assert http_backend.state == b""
    http_backend.lock_failure = None
    stack.apply()
    assert b"terraform_data" in http_backend.state


def test_a_held_lock_on_the_oldest_terraform_is_not_blamed_on_the_caller(make_stack, http_backend):
    stack = make_stack("terraform-1.5")
    stack.write("backend.tf", http_backend.block())
    stack.configure(data("a"))
    stack.stages({"lock_timeout": "0s"}, one="a")
    http_backend.hold_lock("ops@bastion")
    assert "locked by a holder that the engine does not name, lock held-by-test" in stack.apply(code=3).stderr


def test_a_held_local_lock(stack):
    stack.configure(data("a"))
    stack.stages({"lock_timeout": "0s"}, one="a")
    with (stack.root / "terraform.tfstate").open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        assert "The state is locked by" in stack.apply(code=3).stderr
