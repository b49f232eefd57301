import gc
import gzip
import os

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from dkmeans.cli import main
from dkmeans.data import open_data, open_like

CLEAN = "a,b\n1.5,2\n3,4\n5,6\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n3", "\n\n3") + "\n",
        CLEAN.removeprefix("a,b\n"),
        CLEAN + "NA,7\n",
        "\ufeff" + CLEAN,
        "Survey of 2020\n" + CLEAN,
        "Survey of 2020,\n,\n" + CLEAN,
        "Exported,2020-01-01\nBy,me\n\n" + CLEAN.replace("\n", ",x\n"),
        "# a remark, and more\n# a,b\n" + CLEAN.removeprefix("a,b\n"),
        CLEAN.replace("b\n", "b\nm,kg\n"),
        CLEAN.replace("\n3", "\n   \n3"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        "a,b\n1.5,2,\n3,4,\n5,6,\n",
        CLEAN.replace(",", ", "),
        CLEAN + ",\n,\n",
        CLEAN + "#DIV/0!,7\n",
        CLEAN.replace("a,b", "a,a").replace("\n3", "\n\t\n3"),
        "tags,a,b\nx;y,1.5,2\nx;z,3,4\ny;z,5,6\n",
        "a;b\n1,5;2\n3;4\n5;6\n",
        "1,5;2,0\n3,0;4,0\n5,0;6,0\n",
        "sep=;\ntime;a;b\n18.00.00;1,5;2\n19.00.00;3;4\n20.00.00;5;6\n",
        "1.5e+00 2.0e+00\n3.0e+00 4.0e+00\n5.0e+00 6.0e+00\n",
        "# a b\n  1.5   2\n    3   4\n    5   6\n",
        'note,a,b\n"x;\ny",1.5,2\n5" nail,3,4\nz|z,5,6\n',
        'id,"a"");--",b\nx,1.5,2\n#y,3,4\nz,5,6\n',
    ],
)
def test_dialects_give_the_clean_result(rows, tmp_path, text):
    (path := tmp_path / "it's [1].CSV").write_bytes(text.encode())
    assert rows(path).tolist() == [[1.5, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n1,5\n3,5\n", "decimal commas"),
        (CLEAN + "oops,7\n", "'oops'"),
        (CLEAN.replace("b\n", "b\n<0.1,<0.1\n"), "'<0.1'"),
        ("a;b\n1,234;2\n3,456;4\n", "'1,234'.*decimal_separator"),
        ("a,b\n1.5 kg,2\n3 kg,4\n", "'a'.*unit"),
        ('a,b\n1.5,2\n"1,5",4\n3.5,4\n', "'1,5'"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9,1\n4,4,4\n4,5,6\n", "number of fields"),
        ("a,b\n" + "1,2\n" * 30_000 + "oops,2\n", "oops"),
        ("a,b\n" + "1,2\n" * 30_000 + "1\n", "Line: 30002.*number of fields"),
        (CLEAN + "7\n8,9\n", "number of fields"),
        ("", "no numeric column"),
        ("id,a\n" + "1,2\n" * 50 + "id,a,b\n" + "1,2,3\n" * 200, "one table in the file"),
        ("1,2,3,4,5\n" + "4,0,3,1,1\n0,5,1,2,6\n" * 20, "may be a header or a row.*'header'"),
        ("oops,1.5\n1.25,1.25\n2.25,2.25\n", "may be a header or a row"),
        ("name,450,550,700\n" + "x,15,25,20\n" * 20, "may be a header or a row"),
        ("0,1,2\n" + "4,0,3\n0,5,1\n" * 20, "may be a header or a row"),
        ("0\n" + "1.5\n" * 20, "may be a header or a row"),
        ("id,a,b\n" + "x,1.5,2\n" * 20 + "Total,30,40\n", "the total of the others"),
        ("id,a,b\nx,0,0\ny,0,1\nz,9,9\nTotal,9,10\n", "the total of the others.*'totals': False"),
        ("a,b\n" + "0.33,0\n" * 30 + "9.91,0\n", "the total of the others"),
    ],
    ids=lambda text: text[:20],
)
def test_numbers_are_never_dropped_or_misread_in_silence(rows, tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        rows(tmp_path / "x.csv")


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("names", [None, ["mean", 0.25, 0.5, 0.75]])
def test_the_numbered_columns_of_pandas_are_a_header(rows, tmp_path, X, index, names):
    pd.DataFrame(X, columns=names).to_csv(tmp_path / "x.csv", index=index)
    assert_array_equal(rows(tmp_path / "x.csv"), X)


@pytest.mark.parametrize("names", [range(2019, 2023), [900.5, 800.5, 750.5, 600.5]])
def test_the_option_settles_whether_a_line_of_numbers_is_a_header(rows, tmp_path, X, names):
    pd.DataFrame(X, columns=names).to_csv(path := tmp_path / "x.csv", index=False)
    with pytest.raises(ValueError, match=r"csv=\{'header': True\}"):
        open_data(path)
    assert_array_equal(rows(open_data(path, csv={"header": True})), X)
    assert_array_equal(rows(open_data(path, csv={"header": False})), [list(names), *X])
    assert_array_equal(rows(open_like(open_data(path, csv={"header": True}).schema, path)), X)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5:2\n3:4\n5:6\n", {"header": False, "delim": ":"}),
        ("7,7,7\n" + CLEAN, {"skip": 1}),
        (CLEAN + "?,1\n", {"nullstr": "?"}),
        (CLEAN + "% the end\n", {"comment": "%"}),
        (CLEAN.replace("\n3", "\n1,2,3\n3"), {"ignore_errors": True}),
        ("a;b\n1,500;2\n3;4\n5;6\n", {"decimal_separator": ","}),
    ],
)
def test_options_override_what_is_detected(rows, tmp_path, text, options):
    (tmp_path / "x.csv").write_text(text)
    assert rows(open_data(tmp_path / "x.csv", csv=options)).tolist() == [[1.5, 2], [3, 4], [5, 6]]


def test_an_option_that_cannot_apply_is_refused(tmp_path, X):
    (tmp_path / "x.csv").write_text(CLEAN)
    with pytest.raises(ValueError, match="heder"):
        open_data(tmp_path / "x.csv", csv={"heder": True})
    with pytest.raises(ValueError, match="csv applies to"):
        open_data(X, csv={"header": True})


def test_the_command_line_passes_options_on(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.csv").write_text("1:2:3\n" + "4:0:3\n0:5:1\n" * 10)
    assert main(["fit", "x.csv", "-k", "2", "-o", "r.zarr", "--csv", "header=false", "--csv", "delim=:", "--json"]) == 0
    assert '"n_rows": 21' in capsys.readouterr().out


def test_a_last_row_like_a_total_can_be_declared_data(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "1,2\n" * 20 + "20,40\n")
    assert open_data(tmp_path / "x.csv", csv={"totals": False}).shape == (21,)


@pytest.mark.parametrize(
    ("delimiter", "cells"),
    [
        (",", ['"1,212.57"', "-3.5"]),
        (",", ['"$1,212.57"', "(3.5)"]),
        (",", ["1'212.57", "3.5-"]),
        (";", ["1.212,57", "\N{MINUS SIGN}3,5"]),
        (";", ["1\N{NO-BREAK SPACE}212,57 €", "-3,5"]),
    ],
)
@pytest.mark.parametrize("above", [1, 2000])
def test_cells_as_spreadsheets_write_them(rows, tmp_path, delimiter, cells, above):
    lines = [["a", "b"], *[["1", "2"]] * above, *([cell, "2"] for cell in cells)]
    (tmp_path / "x.csv").write_bytes("\n".join(map(delimiter.join, lines)).encode())
    assert rows(tmp_path / "x.csv", 10**4)[:, 0].tolist() == [1] * above + [1212.57, -3.5]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig"])
def test_encodings(blocks, tmp_path, encoding):
    text = "größe\tb\tname\r\n" + "1\t2\tx\r\n" * 3000 + "3\t4\tJosé €\r\n"
    (tmp_path / "x.txt.gz").write_bytes(gzip.compress(text.encode(encoding)))
    data = open_data(tmp_path / "x.txt.gz")
    assert data.feature_names == ("größe", "b")
    (block,) = blocks(data, 10**4, keep=["name"])
    assert (block.values[-1].tolist(), block.columns["name"][-1].as_py()) == ([3, 4], "José €")


def test_pieces_are_cut_between_rows(blocks, tmp_path, monkeypatch, X):
    monkeypatch.setattr("dkmeans.data.formats.csv_rows.PIECE_BYTES", 300)
    notes = [f'line\n"{n}",\nand more' for n in range(100)]
    pd.DataFrame(X, columns=list("abcd")).assign(note=notes).to_csv(tmp_path / "x.csv", index=False)
    parts = blocks(tmp_path / "x.csv", keep=["note"])
    assert len(parts) > 3
    assert_array_equal(np.concatenate([block.values for block in parts]), X)
    assert [note for block in parts for note in block.columns["note"].to_pylist()] == notes


def test_a_column_that_begins_late_is_a_feature(rows, tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "1,\n" * 30_000 + "1,2\n")
    assert rows(tmp_path / "x.csv", 10**6).tolist() == [[1, 2]]


def test_yes_and_no_are_numbers_and_codes_are_not(rows, tmp_path):
    (tmp_path / "x.csv").write_text("zip,member,x\n01234,yes,1\n98765,No,2\n")
    with pytest.warns(UserWarning, match="'zip'"):
        assert rows(tmp_path / "x.csv").tolist() == [[1, 1], [0, 2]]


def test_the_name_of_a_folder_is_no_column(rows, tmp_path):
    (tmp_path / "dose=5").mkdir()
    (tmp_path / "dose=5/a.csv").write_text("dose,b\n1,2\n3,4\n")
    assert rows(tmp_path / "dose=5/a.csv").tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("kind", [float, int])
@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_file_without_a_header_loses_no_row(rows, tmp_path, d, kind):
    for seed in range(5):
        X = (np.random.default_rng(seed).normal(size=(40, d)) * 50).astype(kind)
        np.savetxt(tmp_path / "x.csv", X, "%s", ",")
        assert_array_equal(rows(tmp_path / "x.csv"), X)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,10\n" + "0.5,1.5,9.5\n1.5,0.5,10.5\n" * 10,
        "PM2.5 24h\n" + "1.5\n" * 21,
        "10,20,31\n" + "0,200,7\n90,3,255\n" * 10,
        "1,2,3\n" + "4,5,6\n7,8,9\n" * 10,
        "x\n" + "-1\n1\n" * 10 + "0\n",
        "1,3\n" + "-1.7e308,-1.7e308\n5,-1.7e308\n" * 10,
    ],
    ids=range(6),
)
def test_ordinary_first_and_last_lines_raise_no_doubt(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    assert open_data(tmp_path / "x.csv").shape == (21,)


def test_a_doubtful_column_can_be_left_out_and_kept(rows, blocks, tmp_path):
    (tmp_path / "x.csv").write_text("zip,x\n007,1\nNA,2\n")
    data = open_data(tmp_path / "x.csv", features=["x"])
    assert rows(data).tolist() == [[1], [2]]
    assert blocks(data, keep=["zip"])[0].columns[0].to_pylist() == ["007", "NA"]


def test_a_late_fraction_is_not_rounded(rows, tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "1,2\n" * 30_000 + "1.5,2\n")
    assert rows(tmp_path / "x.csv", 10**6)[-1, 0] == 1.5


def test_the_parsed_copy_lives_as_long_as_its_tasks_and_can_be_remade(tmp_path):
    (tmp_path / "x.csv").write_text(CLEAN)
    (scratch := tmp_path / "scratch").mkdir()
    with dask.config.set(temporary_directory=str(scratch)):
        (task,) = open_data(tmp_path / "x.csv").partition(10).tasks
    gc.collect()
    (copy,) = scratch.glob("*/*")
    copy.unlink()  # as for a worker on another machine
    assert task().values.tolist() == [[1.5, 2], [3, 4], [5, 6]]
    del task
    gc.collect()
    assert os.listdir(scratch) == []
