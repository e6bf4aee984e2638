"""Gives the likely cause of a well-known error from the engine or a provider, and the next step."""

import re
import shlex
from typing import NamedTuple

from tfstages.terraform.diagnostics import EXISTS, FAILED_RELEASE, HELD_LOCK, RELEASE_EXISTS, UNKNOWN_KIND


class _Rule(NamedTuple):
    pattern: str  # searched for in "summary: detail"
    advice: str
    about: str = ""  # searched for in the address


_FIND_STAGES = "`targets: auto` finds the stages as it goes, and `tfstages suggest` proposes them."
_HELM = r"(?:^|\.)helm_release\."
_CLUSTER_OBJECT = r"(?:^|\.)(?:kubernetes|kubectl|helm)_"
_NO_ANSWER = r"connection refused|no such host|i/o timeout|no route to host|TLS handshake timeout"

# The first rule that fits wins, so a cause comes before the error that wraps it.
_RULES = (
    _Rule(
        HELD_LOCK,
        "Another run holds the state's lock, or died holding it. Wait for it and run `tfstages retry`; "
        "if it was a tfstages run that died, use `tfstages recover`. Never force-unlock a live run.",
    ),
    _Rule(
        r"^Error releasing the state lock",
        "The state may still be locked, which would stop the next run. Run `tfstages recover`.",
    ),
    _Rule(
        r"^Failed to (?:save state|persist state)",
        "The backend did not take the new state, so a plan would create things twice. "
        "Fix the backend, then run `tfstages recover` before anything else.",
    ),
    _Rule(
        r"^Invalid (?:count|for_each) argument.*(?:until apply|known only after apply)",
        "The number of instances depends on something that is not applied yet, which must go in an earlier stage. "
        + _FIND_STAGES,
    ),
    _Rule(
        r"Failed to construct REST client",
        "A kubernetes_manifest needs its cluster even to be planned, so the cluster must be in an earlier stage. "
        + _FIND_STAGES,
    ),
    _Rule(
        UNKNOWN_KIND,
        "The cluster does not know this kind: its CRD must be installed by an earlier stage, "
        "unless apiVersion or kind is misspelt. " + _FIND_STAGES,
    ),
    _Rule(
        r"(?i)ExpiredToken|RequestExpired|invalid_grant|AADSTS70043|AADSTS700082"
        r"|\b(?:token|credentials?|session)\b[^.\n]{0,60}\b(?:has|have|is|are) expired|\btoken expired",
        "The credentials have expired. Sign in again, then run `tfstages retry`, which plans afresh. "
        "Taint cannot help, and rollback needs the same credentials.",
    ),
    _Rule(
        r"BucketNotEmpty",
        "The bucket holds objects, so AWS refuses to delete it. Empty it, old versions too, once you have saved "
        "what you need. Then run the same command again.",
    ),
    _Rule(
        r"secret with this name is already scheduled for deletion",
        "AWS keeps a deleted secret's name until its recovery window ends. Bring it back with "
        "`aws secretsmanager restore-secret --secret-id NAME`, then adopt it with `tfstages import <address> ARN`.",
    ),
    _Rule(
        r"\bUnauthorized\b|asked for the client to provide credentials",
        "The cluster refused the credentials, which may have expired or belong to an earlier cluster. "
        "Renew them and run `tfstages retry`, which plans afresh. Taint and rollback cannot help.",
        about=_CLUSTER_OBJECT,
    ),
    _Rule(
        rf'"http://localhost(?::8080|:80)?/(?:api|version).*(?:{_NO_ANSWER})',
        "This data source is read while planning, before its cluster exists, so the provider fell back to localhost. "
        "Put the cluster in an earlier stage. " + _FIND_STAGES,
        about=r"(?:^|\.)data\.",
    ),
    _Rule(
        rf'"http://localhost(?::8080|:80)?/(?:api|version).*(?:{_NO_ANSWER})',
        "The provider had no cluster settings when it started, so it fell back to localhost. "
        "The cluster, and whatever writes its kubeconfig, must be in an earlier stage. " + _FIND_STAGES,
    ),
    _Rule(
        r"Kubernetes cluster unreachable.*(?:no configuration has been provided|no such file)",
        "Helm had no cluster settings, so nothing was installed and there is nothing to taint or roll back. "
        "The cluster and its kubeconfig must be in an earlier stage. " + _FIND_STAGES,
    ),
    _Rule(
        r"Kubernetes cluster unreachable",
        "Helm could not reach the cluster, so taint and rollback cannot help. "
        "Once it answers, run `tfstages retry`; a `wait` gate on the cluster's stage prevents this.",
    ),
    _Rule(
        _NO_ANSWER,
        "The cluster did not answer. Once it does, run `tfstages retry`; a `wait` gate on its stage prevents this. "
        "If the cluster was replaced, `tfstages apply` runs the stages again in order.",
        about=_CLUSTER_OBJECT,
    ),
    _Rule(
        RELEASE_EXISTS,
        "A release of this name is in the cluster but not in the state, and was not taken over. If it is this one, "
        "adopt it with `tfstages import <address> NAMESPACE/NAME` (i on the screen), then run `tfstages retry`.",
    ),
    _Rule(
        r"^Provider produced inconsistent result after apply.*\bhelm_release\.",
        "The helm provider reports this once after a failed upgrade is reverted, although the change may have been "
        "made. A rollback checks that by itself. After an apply, run `tfstages retry`, which plans afresh.",
    ),
    _Rule(
        r"another operation \(install/upgrade/rollback\) is in progress",
        "Helm is still working on this release, or was interrupted. `tfstages rollback` cannot clear that: "
        "wait, or use `helm rollback`, then run `tfstages retry`.",
    ),
    _Rule(
        r"(?i)^Error upgrading chart|upgrade failed",
        "The upgrade failed, and the release stays in the state, untainted. "
        "Fix the chart or its values and run `tfstages retry`, or go back with `tfstages rollback`.",
        about=_HELM,
    ),
    _Rule(
        rf"^{FAILED_RELEASE}",
        "The failed release is in the cluster, where you can look into it, but not in the state. "
        "Fix the cause and run `tfstages retry` (r on the screen), which takes it over and upgrades it.",
        about=_HELM,
    ),
    _Rule(
        r"(?i)^installation failed",
        "The release is not in the state, so taint and rollback cannot help. Fix the cause and run `tfstages retry`.",
        about=_HELM,
    ),
    _Rule(
        EXISTS,
        "The object exists but is not in the state, so taint and rollback cannot help. "
        "Adopt it with `tfstages import <address> ID` (i on the screen), or delete or rename it, "
        "then run `tfstages retry`.",
    ),
)


def explain(summary: str, detail: str, address: str | None) -> str | None:
    """Returns the likely cause of an error and the next step, to show beside the engine's own text."""
    if summary.endswith("provisioner error"):
        return None  # the detail is some command's output, and its resource is tainted, not missing from the state
    text = f"{summary}: {detail}"
    for rule in _RULES:
        if re.search(rule.about, address or "") and re.search(rule.pattern, text, re.DOTALL):
            return rule.advice.replace("<address>", shlex.quote(address or "ADDRESS"))
    return None
