import fnmatch
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfstages.model import address
from tfstages.model.address import Address, Part

NAMES = st.sampled_from(["a", "ab", "a-b", "_1", "é", "module", "data"])
TEXT_KEYS = ["", "0", "a", "a.b", "*", "]", '"].b["', "\\", "a b", "\n", "é"]
KEYS = st.none() | st.sampled_from(["0", "10", *(json.dumps(key, ensure_ascii=False) for key in TEXT_KEYS)])
MODULES = st.builds(Part, NAMES.map("module.{}".format), KEYS)
RESOURCES = st.builds(Part, st.builds("{}x_y.{}".format, st.sampled_from(["", "data.", "ephemeral."]), NAMES), KEYS)
ADDRESSES = st.builds(lambda outer, last: Address((*outer, last)), st.lists(MODULES, max_size=3), RESOURCES | MODULES)
SAMPLES = st.lists(ADDRESSES, min_size=1, max_size=8)


@given(SAMPLES)
def test_printing_and_parsing_undo_each_other(sample):
    for made in sample:
        assert address.parse(str(made)) == made
        assert not address.is_pattern(str(made))


@given(SAMPLES)
def test_what_is_around_an_address_covers_it(sample):
    for text in map(str, sample):
        around = address.enclosing(text)
        assert around[-1] == text
        assert all(address.covers(outer, text) for outer in [*around, address.resource_of(text)])
        assert not any(address.covers(text, outer) for outer in around[:-1])
        assert address.names(address.block_of(text), text)


@given(SAMPLES)
def test_covering_agrees_with_the_text_and_protection_is_never_narrower(sample):
    texts = {outer for made in sample for outer in address.enclosing(str(made))}
    for target in texts:
        for text in texts:
            expected = text == target or text.startswith((f"{target}.", f"{target}["))
            assert address.covers(target, text) == expected, (target, text)
            assert address.names(target, text) or not expected


@given(SAMPLES, st.randoms())
def test_a_pattern_names_the_outermost_block_that_a_glob_would(sample, chance):
    for made in sample:
        letters = list(address.block_of(str(made)))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(letters))
            letters[at : at + chance.randrange(6)] = "*"
        pattern = "".join(letters)
        assert address.names(pattern, str(made))
        for text in map(str, sample):
            blocks = [b for b in address.enclosing(address.block_of(text)) if fnmatch.fnmatchcase(b, pattern)]
            assert address.pattern_match(pattern, text) == next(iter(blocks), None)


@pytest.mark.parametrize(
    "text",
    [
        *("", "a", "a.", ".a.b", "a.b.", "a..b", "a.b.c", "a.b\n", "a .b", "1a.b", "-a.b", "module", "data.a"),
        *("module.m.a", "a[0].b", "module[0].m", "a.b[]", "a.b[k]", "a.b['k']", "a.b[-1]", "a.b[0][1]", 'a.b["k]'),
        *("a.b[٣]", f"a.b[{'9' * 5000}]", "a.b.module.m"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_no_address(text):
    assert not address.is_address(text)


def test_a_number_is_a_key_however_it_is_written():
    assert address.names("a.b[ 01 ]", "a.b[1]")
    assert str(address.parse("a.b[00]")) == "a.b[0]"
    assert not address.names('a.b["1"]', "a.b[1]")


def test_only_protection_may_leave_out_the_key_of_an_enclosing_module():
    assert not address.covers("module.m.a.b", "module.m[0].a.b")
    assert address.names("module.m.a.b", "module.m[0].a.b")
    assert not address.names("module.m[1].a.b", "module.m[0].a.b")


def test_a_dependency_stays_within_one_instance_of_a_module():
    assert address.depends_on("module.m[0].a.b", ["module.m.a.c"], "module.m[0].a.c[3]")
    assert not address.depends_on("module.m[0].a.b", ["module.m.a.c"], "module.m[1].a.c")
    assert address.depends_on("module.n[0].a.b", ["module.m.a.c"], "module.m[1].a.c")


def test_numbers_sort_as_numbers():
    assert sorted(["a.c", "a.b[10]", "a.b[2]"], key=address.sort_key) == ["a.b[2]", "a.b[10]", "a.c"]
