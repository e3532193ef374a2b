"""Every reader gives the clean file's result for the ways that people save it, and no traceback for any."""

import gzip
import json
import os
import random
import re
from dataclasses import replace

import pytest

from tests.builders import node_manifest, pod_manifest
from tests.sim.inputs import samples
from wattif.errors import InputError

TABLES = ["CSV", "PHILLY", "ALIBABA_GPU_NODES", "ALIBABA_GPU_PODS"]
HEADERLESS = ["ALIBABA_TASKS", "ALIBABA_MACHINES"]
FILES = {name: text for name, text in vars(samples).items() if name.isupper()} | {
    "NODE_GROUP": samples.NODE_GROUP.replace("big", "other"),
    "JSON": json.dumps([node_manifest("a"), pod_manifest("b", nodeName="a")], indent=1),
}


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


ANY_FILE = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last line end": str.rstrip,
}
ANY_TABLE = {
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "title": lambda text: "Jobs, as of March\n\n" + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty rows": lambda text: text.replace("\n", "\n,,,,\n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
}
ANY_HEADER = {
    "capitals": header(str.upper),
    "words": header(lambda line: line.replace("_", " ").title()),
    "reordered": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
}
WAYS = ANY_FILE | ANY_TABLE | ANY_HEADER
CASES = [
    (name, way)
    for names, ways in ((FILES, ANY_FILE), (TABLES + HEADERLESS, ANY_TABLE), (TABLES, ANY_HEADER))
    for name in names
    for way in ways
]


def outcome(load, name, content):
    scenario = load(content, *([samples.ALIBABA_TASKS] if name == "ALIBABA_INSTANCES" else []))
    manifests = [value for value, _ in scenario.manifests]
    return repr(replace(scenario, jobs=list(scenario.jobs), manifests=manifests))


@pytest.mark.parametrize(("name", "way"), CASES)
def test_the_result_is_that_of_the_clean_file(load, name, way):
    assert outcome(load, name, WAYS[way](FILES[name])) == outcome(load, name, FILES[name])


ODD_WORDS = (
    'null [] {} [1] {a:1} true "" -1 0 1.5 1,5 1e999 1e30 nan 1/2/3 9999-12-31 0001-01-01 *a &a !x << é'
)
ODD_VALUES = [
    *ODD_WORDS.split(),
    "",
    " ",
    "\n",
    "\t",
    '"',
    "\0",
    "9" * 30,
    "9" * 5000,
    '"\\0"',
    "1e308",
    "- ",
    ": ",
]


def mutated(text, rng):
    tokens = re.findall(r"[\w./-]+|\W", text)
    words = [index for index, token in enumerate(tokens) if token[0].isalnum()]
    for _ in range(rng.choice([1, 1, 2, 4])):
        index = rng.choice(words) if rng.random() < 0.8 else rng.randrange(len(tokens))
        tokens[index] = rng.choice(ODD_VALUES if rng.random() < 0.8 else tokens)
    text = "".join(tokens)
    if rng.random() < 0.2:  # A whole mapping or list gives way to something else.
        spans = [match.span() for match in re.finditer(r"\{[^{}]*\}|\[[^\[\]]*\]", text)] or [(0, 0)]
        start, end = rng.choice(spans)
        text = text[:start] + rng.choice(ODD_VALUES) + text[end:]
    data = rng.choices([str.encode, ANY_FILE["gzip"], ANY_FILE["UTF-16 and CRLF"]], [18, 1, 1])[0](text)
    cut = rng.randrange(len(data))
    return rng.choices([data, data[:cut], data[:cut] + rng.randbytes(2) + data[cut:]], [8, 1, 1])[0]


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused_with_a_message(load, name):
    """FUZZ_ROUNDS sets how long it goes on."""
    rng = random.Random(name)
    refused = 0
    for _ in range(rounds := int(os.environ.get("FUZZ_ROUNDS", 100))):
        data = mutated(FILES[name], rng)
        try:
            outcome(load, name, data)
        except InputError:
            refused += 1
        except Exception as error:
            error.add_note(f"The file was {data!r:.3000}")
            raise
    assert 0 < refused < rounds
