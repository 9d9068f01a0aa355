"""Finding files, the binary formats, and passes over several files."""

import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nltfast as nlt
from nltfast._sources.files.text import TextFile
from nltfast._sources.source import on_dask, open_reader

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

TABLE = np.random.default_rng(0).uniform(size=(100, 4))
formats = pytest.mark.parametrize("ending", ["npy", "parquet", "csv"])


def save(path, values=TABLE, names="abcd"):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table(list(values.T), list(names)), path, row_group_size=16)
    else:
        np.savetxt(path, values, delimiter=",", header=",".join(names), comments="")
    return path


def open_files(data, **options):
    return open_reader(nlt.scan(data, **options))


def gather(reader, part="X", rows=7, skip=0):
    pieces = reader.read(rows, skip)
    return np.concatenate([piece.X if part == "X" else piece.roles[part] for piece in pieces])


@pytest.fixture
def parses(monkeypatch):
    """The text files that have been parsed, once for each time."""
    paths, read = [], TextFile.read

    def counted(table, *arguments):
        paths.append(table.path)
        return read(table, *arguments)

    monkeypatch.setattr(TextFile, "read", counted)
    return paths


def choose(names=("a", "B", "-1", "y"), **choice):
    """The positions of each role's columns."""
    row = np.arange(4)[None]
    piece = next(
        open_files(dict(zip(names, row.T, strict=True)) if names else row, **choice).read(1)
    )
    return piece.X[0].tolist(), {role: values[0].tolist() for role, values in piece.roles.items()}


def test_columns_by_name_or_number():
    assert choose(target="Y", weight=0) == ([1, 2], {"y": 3, "weight": 0})
    assert choose(target=["y"], features=["b", -4]) == ([1, 0], {"y": [3]})
    assert choose(target="-1")[1] == {"y": 2}
    assert choose(names=None, target="-1")[1] == {"y": 3}


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"target": "z"}, "no column 'z'"),
        ({"target": 4}, "0 to 3"),
        ({"target": 1.5}, "name or number"),
        ({"target": "y", "features": ["a", 3]}, "both the target and a feature"),
        ({"features": ["a", 0]}, "twice"),
        ({"features": []}, "empty"),
        ({"target": range(4)}, "No column"),
        ({"names": None, "target": "y"}, "no column names"),
    ],
)
def test_bad_choices_of_columns(choice, words):
    with pytest.raises(ValueError, match=words):
        choose(**choice)


@formats
def test_features_targets_and_weight(tmp_path, ending):
    path = save(tmp_path / f"data.{ending}")
    reader = open_files(path, target=1, weight=-1)
    assert (reader.width, reader.target_shape, reader.weighted) == (2, (), True)
    assert reader.names == (None if ending == "npy" else ("a", "c"))
    assert reader.length == (None if ending == "csv" else 100)
    assert_array_equal(gather(reader), TABLE[:, [0, 2]])
    assert_array_equal(gather(reader, "y"), TABLE[:, 1])
    assert_array_equal(gather(reader, "weight"), TABLE[:, 3])
    assert reader.length == 100

    several = open_files(path, target=[3, 0], features=[2, 1])
    assert several.target_shape == (2,)
    assert_array_equal(gather(several), TABLE[:, [2, 1]])
    assert_array_equal(gather(several, "y"), TABLE[:, [3, 0]])


@formats
@pytest.mark.parametrize("skip", [0, 5, 32, 40, 41, 99])
def test_skip_across_files_on_first_and_later_passes(tmp_path, ending, skip):
    parts = enumerate([TABLE[:40], TABLE[:0], TABLE[40:]])
    reader = open_files([save(tmp_path / f"{i}.{ending}", part) for i, part in parts])
    for _ in range(2):
        assert_array_equal(gather(reader, skip=skip), TABLE[skip:])
    assert reader.length == 100
    assert list(reader.read(7, 100)) == []


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", ">i4", "u1", "?", "g"])
@pytest.mark.parametrize("order", "CF")
def test_npy_types_and_orders(tmp_path, dtype, order):
    values = np.array(np.floor(TABLE * 3), dtype=dtype, order=order)
    reader = open_files(save(tmp_path / "data.npy", values), target=-1)
    X, y = gather(reader, skip=3), gather(reader, "y")
    assert X.dtype == np.float64
    assert y.dtype == (np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("="))
    assert_array_equal(X, values[3:, :3])
    assert_array_equal(y, values[:, 3])


def test_a_vector_is_one_feature_and_pieces_are_bounded(tmp_path):
    reader = open_files(save(tmp_path / "data.npy", np.arange(1e6)))
    assert max(piece.X.nbytes for piece in reader.read(10**9)) <= 1 << 22
    assert_array_equal(gather(reader, rows=10**9), np.arange(1e6)[:, None])


@pytest.mark.parametrize("values", [np.zeros((2, 2, 2)), np.array([1j]), np.array([None])])
def test_npy_that_is_no_table(tmp_path, values):
    with pytest.raises(ValueError, match="real numbers, in one or two dimensions"):
        open_files(save(tmp_path / "data.npy", values))


def test_npy_needs_numpy_alone(tmp_path):
    code = (
        "import sys, nltfast; list(nltfast.scan(sys.argv[1])._reader.read(9));"
        "assert not {'pandas', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, save(tmp_path / "data.npy")], check=True)


def test_parquet_types(tmp_path):
    path = tmp_path / "data.parquet"
    columns = {
        "price": [Decimal("0.10"), Decimal("1234567.89")],
        "count": [2**53 + 2, None],
        "flag": [True, False],
        "kind": pa.array([" cat", None]).dictionary_encode(),
        "day": pa.array([1, 2], pa.date32()),
    }
    pq.write_table(pa.table(columns), path)
    reader = open_files(path, target="kind", features=range(3), missing="drop")
    assert_array_equal(gather(reader), [[0.1, 2**53 + 2, 1], [1234567.89, np.nan, 0]])
    assert gather(reader, "y").tolist() == ["cat", None]
    assert gather(open_files(path, target="flag", features=0), "y").dtype == bool
    with pytest.raises(ValueError, match=r"row 1 .*'kind'.*missing"):
        gather(open_files(path, target="kind", features=0))
    for name in ("kind", "day"):
        with pytest.raises(ValueError, match=f"'{name}'.*features="):
            gather(open_files(path, features=name))


@pytest.mark.parametrize("index_name", [None, "id"])
def test_a_frames_index_is_neither_a_feature_nor_the_last_column(tmp_path, index_name):
    pd = pytest.importorskip("pandas")
    index = pd.Index([7, 3, 9], name=index_name)
    pd.DataFrame({"x": [1.0, 2, 3], "y": [4.0, 5, 6]}, index).to_parquet(tmp_path / "data.parquet")
    reader = open_files(tmp_path, target=-1)
    assert (reader.names, reader.target_names) == (("x",), ("y",))


@formats
@pytest.mark.parametrize(
    ("value", "missing", "words"),
    [(np.nan, "error", 'missing="drop"'), (-np.inf, "drop", "infinite"), (-1, "drop", "negative")],
)
def test_bad_values_are_placed(tmp_path, ending, value, missing, words):
    values = TABLE.copy()
    values[37, 2] = value
    reader = open_files(save(tmp_path / f"data.{ending}", values), weight=2, missing=missing)
    row = "line 39" if ending == "csv" else "row 37"
    column = "2" if ending == "npy" else "'c'"
    with pytest.raises(ValueError, match=f"data.{ending}, {row}.*column {column}.*{words}"):
        gather(reader, skip=20)


@pytest.mark.parametrize("ending", ["npy", "parquet"])
@pytest.mark.parametrize("size", [0, 3, 40, 1000])
def test_truncated_files(tmp_path, ending, size):
    path = save(tmp_path / f"data.{ending}")
    os.truncate(path, size)
    with pytest.raises(ValueError, match=f"data.{ending} is (empty|damaged|cut short)"):
        open_files(path)


def test_folders_and_globs_are_in_natural_order_and_lists_in_their_own(tmp_path):
    folder = tmp_path / "run"
    paths = [save(folder / f"part-{i}.npy", np.array([i])) for i in (10, 2, 1)]
    for name in ("_SUCCESS", ".part-3.npy"):
        (folder / name).write_text("ignored")
    assert gather(open_files(folder / "*")).ravel().tolist() == [1, 2, 10]
    (folder / "README.md").write_text("ignored")
    assert gather(open_files(str(tmp_path))).ravel().tolist() == [1, 2, 10]
    assert gather(open_files(paths)).ravel().tolist() == [10, 2, 1]
    assert open_files(paths).paths == tuple(paths)
    assert open_files(save(tmp_path / "copy [1].npy")).length == 100


@pytest.mark.parametrize("name", ["absent.csv", "*.csv", ""])
def test_nothing_to_read(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=tmp_path.name):
        open_files(tmp_path / name)


def test_files_are_matched_by_name_and_split_with_the_same_columns(tmp_path):
    pytest.importorskip("dask")
    save(tmp_path / "1.csv", TABLE[:50])
    save(tmp_path / "2.parquet", TABLE[50:, ::-1], "DCBA")
    reader = open_files(tmp_path, target=-1)
    assert_array_equal(gather(reader), TABLE[:, :3])
    assert_array_equal(gather(pickle.loads(pickle.dumps(reader)), "y"), TABLE[:, 3])
    lazy = open_reader(on_dask(nlt.scan(tmp_path, target=-1))).partitions.parts
    parts = pickle.loads(pickle.dumps([part.compute() for part in lazy]))
    assert [part.names for part in parts] == [("a", "b", "c")] * 2
    assert_array_equal(gather(parts[1], "y"), TABLE[50:, 3])


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("x,y\n1,2\n", "x,z\n1,2\n", "no column 'y'"),
        ("x,y\n1,2\n", "1,2\n", "has none"),
        ("1,2\n", "1,2,3\n", "has 3 column"),
        ("x,y\n1,2\n", "x,y\n1,cat\n", "target is text"),
    ],
)
def test_files_that_do_not_match(tmp_path, first, second, words):
    (tmp_path / "1.csv").write_text(first)
    (tmp_path / "2.csv").write_text(second)
    with pytest.raises(ValueError, match=words) as caught:
        open_files(tmp_path, target=1)
    assert "2.csv" in str(caught.value)


def test_select(tmp_path):
    values = TABLE.copy()
    values[0, 3] = np.nan
    reader = open_files(save(tmp_path / "data.csv", values), target="d")
    scored = reader.select(["C", "a"], with_target=False)
    assert scored.target_shape is None
    assert_array_equal(gather(scored), TABLE[:, [2, 0]])
    assert reader.select(None, with_target=True).names == ("a", "b", "c")
    with pytest.raises(ValueError, match="no column 'z'"):
        reader.select(["z"], with_target=True)
    with pytest.raises(ValueError, match="is the target"):
        reader.select(["d"], with_target=True)


def test_text_is_parsed_until_one_pass_is_complete(tmp_path, parses):
    reader = open_files(save(tmp_path / "data.csv"))
    abandoned = reader.read(7)
    next(abandoned)
    for piece in reader.read(7):
        piece.X[:] = 0
    abandoned.close()
    for _ in range(3):
        assert_array_equal(gather(reader), TABLE)
    assert len(parses) == 2


def test_text_is_parsed_again_where_there_is_no_room_for_a_spool(tmp_path, parses, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    reader = open_files(save(tmp_path / "data.csv"))
    for _ in range(2):
        assert_array_equal(gather(reader), TABLE)
    assert len(parses) == 2


@formats
def test_threads_share_a_reader(tmp_path, ending):
    reader = open_files([save(tmp_path / f"{i}.{ending}", TABLE[i : i + 50]) for i in (0, 50)])
    with ThreadPoolExecutor(2) as pool:
        for X in pool.map(gather, [reader] * 8):
            assert_array_equal(X, TABLE)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_shares_the_spool(tmp_path):
    reader = open_files([save(tmp_path / f"{i}.csv", TABLE[i : i + 50]) for i in (0, 50)])
    gather(reader)
    child, same = os.fork(), False
    try:
        same = all(np.array_equal(gather(reader), TABLE) for _ in range(50))
    finally:
        if not child:
            os._exit(0 if same else 1)
    assert same
    assert os.waitpid(child, 0)[1] == 0


@formats
@pytest.mark.parametrize("passes_before", [0, 1])
@pytest.mark.parametrize("change", ["cut", "touch", "remove"])
def test_a_file_that_changes_is_refused(tmp_path, ending, passes_before, change):
    path = save(tmp_path / f"data.{ending}")
    reader = open_files(path)
    for _ in range(passes_before):
        gather(reader)
    under_way = reader.read(7)
    next(under_way)
    {
        "cut": lambda: os.truncate(path, 500),
        "touch": lambda: os.utime(path, (1, 1)),
        "remove": path.unlink,
    }[change]()
    for pieces in (under_way, reader.read(7)):
        with pytest.raises(ValueError, match=f"data.{ending} was changed"):
            list(pieces)


def test_the_fingerprint_names_what_differs(tmp_path):
    paths = [save(tmp_path / name) for name in ("1.csv", "2.csv")]
    before = open_files(paths, target="d", features="a").fingerprint()

    def differences(data=paths, target=-1, **options):
        after = open_files(data, target=target, features="a", **options).fingerprint()
        return {key for key in before if before[key] != after[key]}

    assert differences() == set()
    assert differences(target="c") == {"target"}
    assert differences(missing="drop", decimal=".") == {"missing", "decimal"}
    assert differences(paths[::-1]) == {"list of files"}
    stamp = paths[1].stat().st_mtime_ns
    os.utime(save(paths[1], TABLE[::-1]), ns=(stamp, stamp))
    assert differences() == {f"file {paths[1]}"}


def test_options_at_their_defaults_leave_the_fingerprint_of_the_first_release(tmp_path):
    path = save(tmp_path / "data.csv")
    before = open_files(path, skip_rows=1, skip_footer=0, na_values=()).fingerprint()
    assert list(before.items())[-6:] == [
        ("missing", "error"),
        ("header", "None"),
        ("skip_rows", "1"),
        ("delimiter", "None"),
        ("decimal", "None"),
        ("encoding", "'utf-8-sig'"),
    ]
    later = {"skip_footer": 1, "thousands": "'", "na_values": 0, "keep_default_na": False}
    assert open_files(path, skip_rows=1, **later).fingerprint().keys() - before == later.keys()


@pytest.mark.parametrize(
    "parts",
    [
        {"part-00000-ab-c000.csv": "", "part-00001-ab-c000.csv": "1.5,2\n3,4\n", "part-00002": ""},
        {"0.part": ",x,y\n0,1.5,2\n", "1.part": ",x,y\n", "10.part": ",x,y\n1,3,4\n"},
        {"000000_0": "1.5\x012\n\\N\x019\n", "000001_0": "", "000001_0_copy_1": "3\x014\n"},
    ],
    ids=["Spark", "Dask", "Hive"],
)
def test_folders_as_other_tools_write_them(tmp_path, parts):
    for name, text in parts.items():
        (tmp_path / name).write_text(text)
    X = gather(open_files(tmp_path, missing="drop"))
    assert X[~np.isnan(X[:, 0])].tolist() == [[1.5, 2], [3, 4]]
    (tmp_path / "part-9.parquet").touch()
    with pytest.raises(ValueError, match=r"part-9.parquet is empty"):
        open_files(tmp_path)


@pytest.mark.parametrize("kind", [pa.string(), pa.binary(), pa.large_binary()], ids=str)
def test_any_word_in_parquet_is_a_label(tmp_path, kind):
    labels = ["EU", "NA", "null", "?", "größe", None]
    pq.write_table(pa.table({"x": range(6), "y": pa.array(labels).cast(kind)}), tmp_path / "a.pq")
    assert gather(open_files(tmp_path, target="y", missing="drop"), "y").tolist() == labels


@formats
def test_a_fill_value_in_any_format(tmp_path, ending):
    values = np.array([[1, -999.9], [-999.9, 2], [1e8, 4]], "f8" if ending == "csv" else "f4")
    path = save(tmp_path / f"data.{ending}", values, "xy")
    reader = open_files(path, target=1, na_values=-999.9, missing="drop")
    assert_array_equal(gather(reader)[:, 0], [1, np.nan, 1e8])
    assert_array_equal(gather(reader, "y"), [np.nan, 2, 4])


@formats
def test_any_role_is_carried(tmp_path, ending):
    reader = open_files(save(tmp_path / f"data.{ending}"), target=[3, 0], groups=1)
    assert (reader.width, set(reader.roles)) == (1, {"y", "group"})
    assert_array_equal(next(reader.read(9)).roles["group"], TABLE[:9, 1])
    assert_array_equal(gather(reader.with_targets([1, 0]), "y"), TABLE[:, [0, 3]])
    assert "group" in reader.fingerprint()
