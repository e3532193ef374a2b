import json

import pytest

from wattif.errors import InputError
from wattif.reading.documents import parse_objects


def values(text):
    return [value for value, _ in parse_objects(text, "f")]


@pytest.mark.parametrize(
    ("text", "places"),
    [
        ("a: 1\n---\n---\n# note\na: 2\n", ["f:1", "f:5"]),
        ("kind: List\nitems:\n- a: 1\n- a: 2\n", ["f:3", "f:4"]),
        ("- a: 1\n- a: 2\n", ["f:1", "f:2"]),
        ('{"kind": "List", "items": [{"a": 1}, {"a": 2}]}', ["f: items[0]", "f: items[1]"]),
        ('{"a": 1}\n\n{"a": 2}\n', ["f:1", "f:3"]),
        ('{"a": 1}\n---\n{"a": 2}\n', ["f:1", "f:3"]),
        ("[{a: 1},\n {a: 2},]", ["f:1", "f:2"]),
    ],
)
def test_documents_and_lists_are_flattened(text, places):
    assert list(parse_objects(text, "f")) == list(zip([{"a": 1}, {"a": 2}], places, strict=True))


def test_items_of_a_typed_list_get_its_kind():
    assert values('{"kind": "NodeList", "apiVersion": "v1", "items": [{}]}') == [
        {"kind": "Node", "apiVersion": "v1"}
    ]
    assert values('{"kind": "PodList", "items": null}') == []


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("22:00", "22:00"),
        ("2024-03-01T10:00:00Z", "2024-03-01T10:00:00Z"),
        ("'1'", "1"),
        ("!!str 1", "1"),
        ("12", 12),
        ("0644", 420),
        ("129e6", 129e6),
        ("500m", "500m"),
        ("yes", True),
        ("~", None),
        (".nan", ".nan"),
        ("!Create {b: 1}", {"Create": {"b": 1}}),
        ("!!python/name:os.getcwd text", "text"),
    ],
)
def test_scalars_are_read_as_kubernetes_reads_them(written, value):
    (document,) = values(f"a: {written}")
    assert document["a"] == value
    assert type(document["a"]) is type(value)


def test_anchors_and_merges():
    assert values("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}\nc: *x") == [
        {"a": {"p": 1, "q": 2}, "b": {"p": 1, "q": 3}, "c": {"p": 1, "q": 2}}
    ]


def test_no_break_spaces_indent():
    assert values("a:\n\xa0\xa0b:\xa01") == [{"a": {"b": 1}}]


def test_brackets_inside_json_strings_are_not_nesting():
    document = {"a": '\\"' + "[" * 500, "b": "\\", "c": "{" * 500}
    assert values(json.dumps(document)) == [document]


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
ALIAS_TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
REFUSED = {
    "alias bomb": (ALIAS_BOMB, "aliases expand past the limit"),
    "deep through aliases": (ALIAS_TOWER, "nesting is deeper"),
    "alias cycle": ("a: &a [*a]", r"f:1: the alias \*a"),
    "deep YAML": ("a: " + "[" * 101 + "]" * 101, "nesting is deeper"),
    "far too deep YAML": ("a: " + "[" * 100_000, "nesting"),
    "deep JSON": ("[" * 100_000 + "]" * 100_000, "nesting is deeper"),
    "repeated key": ("kind: A\nkind: B", "f:2: the key 'kind' is repeated"),
    "tab": ("a:\n\tb: 1", "f:2:1: .* indented with a tab"),
    "control character": ("a: 1\nb: \x07", "f:2: not valid YAML"),
    "template": ("a: {{ .Values.a }}", "template"),
    "JSON cut short": ('{"a": 1,\n "b": [', "f:2:8: not valid JSON"),
    "half a surrogate": ('{"a": "\\ud800"}', "not valid JSON"),
    "huge number": ('{"a": 1' + "0" * 5000 + "}", "not valid JSON"),
    "scalar": ("words", "expected an object"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    text, message = REFUSED[case]
    with pytest.raises(InputError, match=message):
        values(text)


def test_an_anchor_may_be_defined_again():
    assert values("a: &x 1\nb: *x\nc: &x 2\nd: *x") == [{"a": 1, "b": 1, "c": 2, "d": 2}]
