"""A wrong stages file ends in exit code 2, with file, line and cause."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfstages.config.load import load
from tfstages.model.errors import BadInput, Exit

STAGE = "stages:\n  - name: s\n"
REST = STAGE + "    targets: rest\n"
BOMB = "vars:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
MERGE_BOMB = "vars:\n  a0: &a0 {x: 1}\n" + "".join(f"  a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(20))

MISTAKES = [
    ("", 1, "the file is empty"),
    ("# only a comment\n", 1, "the file is empty"),
    ("- a\n- b\n", 1, "must be `key: value` pairs"),
    ("version: 1\n", 1, "needs `stages`"),
    ("stages: []\n", 1, "at least one entry"),
    ("stages: cluster\n", 1, "must be a list"),
    ("stages:\n  name: s\n  targets: rest\n", 2, "must be a list"),
    ("stages:\n  - targets: rest\n", 2, "needs `name`"),
    (REST + "---\n" + REST, 4, "a single document"),
    # Keys
    (REST + "workspce: prod\n", 4, "unknown key workspce in the file. Did you mean workspace?"),
    (REST + "    Wait: x\n", 4, "Did you mean wait?"),
    (REST + "    retry: {zzz: 1}\n", 4, "The keys are: attempts, delay, when."),
    (REST + "    before: {command: x, interval: 1s}\n", 4, "unknown key interval"),
    (REST + "    targets: a.b\n", 4, "the key targets is repeated; it is first on line 3"),
    ("vars:\n  a: 1\n  'a': 2\n" + REST, 3, "the key a is repeated"),
    ("vars: {[a]: 1}\n" + REST, 1, "must be plain text"),
    # Values
    ("version: 2\n" + REST, 1, "version must be 1"),
    ("workspace:\n" + REST, 1, "workspace has no value"),
    ("dir: ~\n" + REST, 1, "dir has no value"),
    ("workspace: {{ env }}\n" + REST, 1, "must be one value"),
    ("parallelism: 0\n" + REST, 1, "a whole number"),
    ("lock_timeout: 5 minutes\n" + REST, 1, "a duration such as"),
    ("checkpoint_limit: 5\n" + REST, 1, "a size such as"),
    ("env: {A=B: c}\n" + REST, 1, "cannot be the name of an environment variable"),
    ('env: {A: "b\\0"}\n' + REST, 1, "NUL"),
    ("env: {A: !Ref b}\n" + REST, 1, "tag !Ref is not supported"),
    ("vars: !!python/name:os.system\n" + REST, 1, "is not supported"),
    (REST + "    on_failure: Rollback\n", 4, "stop or rollback"),
    (REST + "    retry: {when: '(x'}\n", 4, "not a regular expression"),
    (REST + "    wait: {timeout: 5m}\n", 4, "needs `command`"),
    (REST + "    wait: {command: x, timeout: 0}\n", 4, "would stop the command at once"),
    # Stages and targets
    (STAGE + "    targets: a.b\n  - name: 's '\n    targets: rest\n", 4, "name s is already used on line 2"),
    ('stages: [{name: "a\\e[2J", targets: rest}]', 1, "printable"),
    (REST + "  - {name: t, targets: a.b}\n", 2, "must be the last stage of its root"),
    (STAGE, 2, "needs `targets`"),
    (STAGE + "    targets:\n", 3, "targets is empty"),
    (STAGE + "    targets: []\n", 3, "targets is empty"),
    (STAGE + "    targets: ''\n", 3, "is empty"),
    (STAGE + "    targets:\n      - a.b\n      -\n", 5, "is empty"),
    (STAGE + "    targets: [a.b, rest]\n", 3, "cannot be listed with other targets"),
    (STAGE + "    targets:\n      - a.b\n      - -destroy\n", 5, "is a flag"),
    (STAGE + "    targets: ' -target=a.*'\n", 3, "is a flag"),
    (STAGE + "    targets: –target=a.b\n", 3, "is a flag"),
    (STAGE + "    targets: a.b -destroy\n", 3, "as a list"),
    (STAGE + "    targets: a.*, c.d[0]\n", 3, "a * matches whole"),
    (STAGE + "    targets: a.*, c.d\n", 3, "as a list"),
    (STAGE + "    targets: a.b[0], a.b[1]\n", 3, "as a list"),
    (STAGE + "    targets: Rest\n", 3, "write rest"),
    (STAGE + "    targets: a.b.id\n", 3, "Write type.name"),
    (STAGE + "    targets: a.b[key]\n", 3, "straight double quotes"),
    (STAGE + "    targets: a.b[“key”]\n", 3, "straight double quotes"),
    (STAGE + "    targets: a.b[*]\n", 3, "not keys"),
    ("protect: rest\n" + REST, 1, "not a resource or module address"),
    # Files and roots
    ("\ndir: infar\n" + REST, 2, "the folder infar does not exist (dir is relative to this file). Did you mean infra?"),
    ("dir: main.tf\n" + REST, 1, "main.tf is not a folder"),
    ("dir: empty\n" + REST, 1, "has no .tf files"),
    (f"dir: {'x' * 5000}\n" + REST, 1, "does not exist"),
    ("var_files:\n  - main.tf\n  - prod.tfvars\n" + REST, 3, "the file prod.tfvars does not exist"),
    ("backend_config: [a=b, prod.hcl]\n" + REST, 1, "the file prod.hcl does not exist"),
    (REST + "    workspace: prod\n", 4, "only together with its own dir"),
    ("workspace: prod\n" + REST + "    dir: infra\n", 1, "workspace applies to no stage"),
    (REST + "  - {name: t, targets: rest, dir: ., vars: {a: 1}}\n", 4, "with other settings"),
    (
        "stages:\n- {name: a, targets: a.b, dir: infra, workspace: a}\n"
        "- {name: b, targets: a.b, dir: infra, workspace: b}\n- {name: c, targets: rest, dir: infra}\n",
        4,
        "several workspaces",
    ),
    # How it was typed, pasted or saved
    (STAGE + "\ttargets: rest\n", 3, "not tabs"),
    ((STAGE + "\ttargets: rest\n").encode("utf-16"), 3, "not tabs"),
    ("workspace: “prod”\n" + REST, 1, "not curly ones"),
    ("vars: {region: ‘eu’}\n" + REST, 1, "not curly ones"),
    (REST + "    description: “Step 1: network”\n", 4, "not curly ones"),
    ("version:\xa01\n" + REST, 1, "no-break space"),
    (STAGE + "\xa0\xa0\xa0\xa0targets: rest\n", 3, "no-break space"),
    ("```yaml\n" + REST + "```\n", 1, "Markdown fence"),
    (STAGE + "<<<<<<< HEAD\n    targets: a.b\n=======\n    targets: c.d\n>>>>>>> main\n", 3, "merge conflict"),
    (STAGE + "    targets: [a.b[0], c.d]\n", 3, "in single quotes"),
    (STAGE + '    targets: "a.b["k"]"\n', 3, "in single quotes"),
    (STAGE + "    targets: *.main\n", 3, "starts with * in quotes"),
    (STAGE + "    targets: *_role\n", 3, "If it is a pattern, quote it"),
    (REST + '    retry: {when: "\\d+"}\n', 4, "backslash"),
    ('workspace: "prod\n' + REST, 1, "end of stream"),
    ((REST + "    description: été\n").encode("latin-1"), 4, "not UTF-8"),
    (REST + "    description: \x1b[31m\n", 4, "control character U+001B"),
    (REST.encode("utf-16-le"), 1, "UTF-8"),
    # Limits
    (REST + "#" * 2**20, 1, "limit of 1 MB"),
    (BOMB + REST, 16, "limit of 100,000 values"),
    (MERGE_BOMB + REST, 16, "limit of 100,000 values"),
    (f"vars:\n  a: &a {'x' * 500_000}\n  b: [{'*a, ' * 30}]\n" + REST, 3, "or 10 MB"),
    ("vars: &a {b: *a}\n" + REST, 1, "no complete anchor"),
    ("vars: {a: " + "[" * 100_000, 1, "nest"),
    ("- " * 100_000, 1, "limit of 50 levels"),
    (f"vars:\n  a: &a {'[' * 30}{']' * 30}\n  b: {'[' * 30}*a{']' * 30}\n" + REST, 3, "limit of 50 levels"),
]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("infra", "empty"):
        Path(folder).mkdir()
    for name in ("main.tf", "infra/main.tf"):
        Path(name).touch()


def refusal(name):
    with pytest.raises(BadInput) as caught:
        load(name)
    assert caught.value.code == Exit.USAGE == 2
    return str(caught.value)


@pytest.mark.parametrize(("content", "line", "cause"), MISTAKES, ids=[cause for _, _, cause in MISTAKES])
def test_a_mistake(content, line, cause):
    Path("prod.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    message = refusal("prod.yaml")
    assert message.startswith(f"prod.yaml:{line}: ")
    assert cause in message


def test_a_file_that_cannot_be_read():
    assert refusal("prod.yaml") == "prod.yaml: no such stages file. Name one with -f."
    assert refusal("infra") == "infra: Is a directory."


def test_a_folder_whose_accents_are_in_another_unicode_form():
    Path("infra").rename("caf\xe9")
    if Path("cafe\u0301").exists():
        pytest.skip("this file system takes both forms")
    Path("prod.yaml").write_text("dir: cafe\u0301\n" + REST, encoding="utf-8")
    assert "another Unicode form" in refusal("prod.yaml")


def test_a_damaged_file_is_read_or_refused_with_a_line():
    original = (
        b"dir: infra\nvars: &v {a: [1, {b: c}]}\nbackend_config: [{k: v}]\nprotect: 'a.b[\"k\"]'\nstages:\n"
        b"  - name: a\n    targets: [a.*]\n    wait: {command: x, timeout: 5m}\n    retry: {when: [x]}\n"
        b"  - {name: b, targets: rest, dir: ., vars: *v}\n"
    )
    pieces = [*(bytes([byte]) for byte in b"\n\r\t\0\xff[]{}:,-?&*!|>'\"#%~\\"), b"<<: ", b"!!map ", b"\xc2\x85", b""]
    edits = st.tuples(st.integers(0, len(original)), st.sampled_from([0, 1, 6]), st.sampled_from(pieces))
    refused = []

    @settings(max_examples=400)
    @given(st.lists(edits, min_size=1, max_size=3))
    def damage(chosen):
        content = bytearray(original)
        for at, length, piece in chosen:
            content[at : at + length] = piece
        Path("prod.yaml").write_bytes(content)
        try:
            assert load("prod.yaml").stages
            refused.append(False)
        except BadInput as error:
            assert re.match(r"prod\.yaml:[1-9]\d*: \S", str(error)), content
            refused.append(True)

    damage()
    assert set(refused) == {False, True}
