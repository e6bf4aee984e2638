"""Lock errors of backends that the tests cannot run, put together from the engines' source and the services' codes."""

import pytest

from tfstages.terraform.advice import explain
from tfstages.terraform.diagnostics import Diagnostic, lock_holder

INFO = "\nLock Info:\n  ID: 1234\n  Operation: OperationTypeApply\n  Who: ops@host\n  Info: already locked"
S3 = "operation error S3: PutObject, https response error StatusCode: "
DYNAMO = "operation error DynamoDB: PutItem, https response error StatusCode: 400, "


@pytest.mark.parametrize(
    ("backend", "cause", "holder"),
    [
        ("s3", f"{S3}412, api error PreconditionFailed: At least one of the pre-conditions{INFO}", "ops@host"),
        ("s3", f"2 errors occurred:\n\t* {S3}412, api error PreconditionFailed\n\t* NoSuchKey", "does not name"),
        ("s3", f"{DYNAMO}ConditionalCheckFailedException: The conditional request failed{INFO}", "ops@host"),
        ("s3", f"{S3}403, api error AccessDenied{INFO}", None),
        ("s3", f"{DYNAMO}ResourceNotFoundException: Requested resource not found", None),
        ("pg", f"Workspace is already locked: default{INFO}", "database session"),
        ("pg", f"driver: bad connection{INFO}", None),
        ("http", f"HTTP remote state already locked, failed to unmarshal body{INFO}", "does not name"),
        ("cloud", f'workspace already locked (lock ID: "acme/app"){INFO}', "does not name, lock acme/app"),
        ("consul", INFO.lstrip(), "ops@host"),
        ("local", "open terraform.tfstate: permission denied", None),
    ],
)
def test_only_a_held_lock_has_a_holder(backend, cause, holder):
    error = Diagnostic("Error acquiring the state lock", f"Error message: {cause}")
    found = lock_holder([error], backend)
    assert holder in found.description if holder else found is None
    assert ("holds the state's lock" in (explain(error.summary, error.detail, None) or "")) == bool(holder)
