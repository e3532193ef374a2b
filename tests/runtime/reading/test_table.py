import csv
import io
import random

import pytest

from wattif.errors import InputError
from wattif.reading import table
from wattif.reading.table import find_table


@pytest.fixture
def blocks(tmp_path):
    def read(text):
        (tmp_path / "t").write_text(text)
        return list(find_table(tmp_path / "t", lambda names: "a" in names).blocks())

    return read


@pytest.mark.parametrize(
    ("rows", "numbers"),
    [
        ("a,b\n1.500,x", [1.5]),
        ("a;b\n1,500;x", [1.5]),
        ("a;b\n1.500;x\n2,5;x", [1500, 2.5]),
        ("a;b\n1.500;x\n2.5;x", [1.5, 2.5]),
        ("a;b\n1.500;0,5", [1500]),
        ('a,b\n"1,500",0.5', [1500]),
        ('a,b\n"1,234.5",x\n"1,000,000",x', [1234.5, 1e6]),
        ("a\tb\n1 500,25\tx\n1\N{NARROW NO-BREAK SPACE}500\tx", [1500.25, 1500]),
        ("a,b\n\N{MINUS SIGN}2,x\n.5,x\n+1E3,x\n007,x", [-2, 0.5, 1000, 7]),
    ],
)
def test_numbers(blocks, rows, numbers):
    assert blocks(rows)[0].numbers("a") == numbers


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a\tb\n1,500\tx", "t:2: column a: '1,500' is ambiguous"),
        ("a;b\n1.500;x", "t:2: column a: '1.500' is ambiguous"),
        ("a,b\n1,x\n\nnan,x", "t:4: column a: 'nan' is not a number"),
        ("a,b\n1e999,x", "not a number"),
        ("a,b\n1_0,x", "not a number"),
        ("a,b\n,x", "t:2: column a: the cell is empty"),
        ("a,b\n1,5,x\n2", "t:2: the row has 3 cells and not 2; a cell that holds ',' needs quotes"),
        ("a,b\n1,x\n2", "t:3: the row has 1 cells and not 2; there is none for b"),
        ('a,b\n1,"x\n2,y', "t:2: a cell's quotes don't pair up"),
        ("a,A\n1,2", "t:1: the header has the column 'a' twice"),
        ("b,a\nx,1\nTotal,1", "t:3: this looks like a row of totals"),
    ],
)
def test_refusals(blocks, rows, message):
    with pytest.raises(InputError, match=message):
        blocks(rows)[0].numbers("a")


def test_an_endless_line_is_refused(blocks):
    with pytest.raises(InputError, match="t:3: the line is longer than the limit"):
        blocks("a,b\n1,2\n" + "x" * 2**21)


def test_a_later_date_settles_the_order_of_day_and_month(blocks, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_CHARACTERS", 16)
    first = blocks("a,b\n" + "02/01/1970,x\n" * 9 + "13/01/1970,x")[0]
    assert first.dates("a")[0] == 86_400


@pytest.mark.parametrize("seed", range(20))
def test_cells_and_lines_survive_any_block_boundary(blocks, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(table, "_BLOCK_CHARACTERS", rng.randint(1, 60))
    text, expected = "Title\n\na,b,c\n", []
    for _ in range(60):
        text += rng.choices(["", "\n", ",,\n", "# note\n", "a,b,c\n"], [20, 1, 1, 1, 1])[0]
        row = rng.choices(["p", "q r", "s,t", 'u"v', "w\nx"], [20, 20, 1, 1, 1], k=3)
        expected.append((text.count("\n") + 1, *row))
        csv.writer(written := io.StringIO(), lineterminator="\n").writerow(row)
        text += written.getvalue()
    found = [row for block in blocks(text) for row in zip(block.lines, *block.cells.values(), strict=True)]
    assert found == expected


@pytest.mark.parametrize("ruled_line", ["---,---", "-,---", ":--,--:", "===,==="])
def test_a_ruled_line_is_no_row(blocks, ruled_line):
    assert blocks(f"a,b\n{ruled_line}\n1,x\n")[0].numbers("a") == [1]


def test_a_cell_may_be_nearly_as_long_as_a_line(blocks):
    assert blocks(f"a,b\n1,{'x' * 2**19}\n")[0].texts("b") == ["x" * 2**19]
