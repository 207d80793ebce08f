"""Tables as people save them give the clean file's cases, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from agglom._files.cases import read_cases
from agglom._files.reading import Reading

EXAMPLE = Path(__file__).parents[2] / "examples" / "usarrests.csv"
CLEAN = EXAMPLE.read_text()
HEADER, *LINES = CLEAN.splitlines()
FRAME = pd.read_csv(EXAMPLE, index_col="State")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", **options):
        path = tmp_path / "cases.csv"
        path.write_bytes(content.encode(encoding))
        reading = Reading(**options)
        cases = read_cases(str(path), reading)
        read.notes = " ".join(reading.notes)
        return cases

    return read


def assert_is_example(cases):
    np.testing.assert_array_equal(cases.values, FRAME.to_numpy())
    assert cases.names == list(FRAME.index)
    assert cases.variables == list(FRAME.columns)


def with_column(name, cells):
    return "\n".join(f"{cell},{line}" for cell, line in zip([name, *cells], [HEADER, *LINES], strict=True))


def with_rows(*rows, above=""):
    return above + "\n".join(rows) + "\n"


SAME_TABLE = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "decimal commas under a title": "Arrests, 1973\n\n" + EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": FRAME.to_csv(sep=" "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Excel's hint": "sep=;\r\n" + EUROPEAN,
    "padding with NUL": CLEAN.replace("a,", "a\0\0,"),
    "a title": "Arrests per 100000,,,,\n" + CLEAN,
    "export details": "Year,1973\nRows,50\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\nAr", "\n\n,,,,\n  \nAr") + ",,,,\n",
    "empty columns": with_rows(*(f",{line}," for line in [HEADER, *LINES])),
    "units": with_rows(HEADER, ",per 100k,per 100k,%,per 100k", *LINES),
    "dashes for units": with_rows(HEADER, ",-,-,-,-", *LINES),
    "group names": "Place,Crime,Crime,People,Crime\n" + CLEAN,
    "a total": CLEAN + "Total,389.4,8538,3277,1061.6\n",
    "a total with no name": CLEAN + ",389.4,8538,3277,1061.6\n",
    "a rounded mean": CLEAN + "Average,7.79,170.8,65.5,21.2\n",
    "a mean in German": EUROPEAN + "Mittelwert;7,79;170,8;65,5;21,2\n",
    "a median": CLEAN + "Median,7.25,159,66,20.1\n",
    "a total whose formulas have no values": CLEAN + "Total,,,,\n",
    "a count": CLEAN + "N,50,50,50,50\n",
    "a standard deviation": CLEAN + "Std. Dev.,4.36,83.3,14.5,9.37\n",
    "a block of statistics": CLEAN
    + FRAME.describe().drop(["25%", "50%", "75%"]).round(2).to_csv(header=False),
    "a footnote": CLEAN + "\nWorld Almanac,,,,\n",
    "a code fence": f"```csv\n{CLEAN}```\n",
    "a repeated header": with_rows(HEADER, *LINES[:20], HEADER, *LINES[20:]),
    "pandas' index": with_column("", range(50)),
    "row numbers": with_column("n", range(1, 51)),
    "an identifier": with_column("state_id", np.random.default_rng(0).integers(1, 999, 50)),
    "codes": with_column("Area", [f"{n * 7 % 30:03}" for n in range(50)]),
    "a category": with_column("Region", ["north", "south"] * 25),
    "serial codes": with_column("Ref", [f"ORG{n:04}" for n in range(50)]),
    "codes that begin like a currency": with_column("Ref", [f"KR{n * 7:04}" for n in range(50)]),
    "dates with points": with_column("When", [f"{n % 28 + 1:02}.03.2020" for n in range(50)]),
    "dates": with_column("When", pd.date_range("2020-01-01", periods=50).date),
}


@pytest.mark.parametrize("variant", SAME_TABLE)
def test_layouts_give_the_example(read, variant):
    assert_is_example(read(SAME_TABLE[variant]))


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "Île-de-France Zürich"),
        ("utf-8-sig", "Łódź"),
        ("utf-16", "東京"),
    ],
)
def test_encodings(read, encoding, name):
    cases = read(CLEAN.replace(",", "\t").replace("Alabama", name), encoding)
    assert (cases.label, cases.names[0]) == ("State", name)
    np.testing.assert_array_equal(cases.values, FRAME.to_numpy())


def test_a_given_encoding_is_used(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("n,x\nŁódź,1\nb,2".encode("cp1250"))
    assert read_cases(str(path), Reading(encoding="cp1250")).names == ["Łódź", "b"]


def test_what_is_left_out_is_reported(read):
    read("Arrests\n" + with_column("id", range(50)) + "\nTotal,,,,\n".replace("Total,,,,", "Source: FBI"))
    assert 'row 1 ("Arrests")' in read.notes
    assert 'row 53 ("Source: FBI")' in read.notes
    assert "id (an identifier)" in read.notes


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234,567.5", 1234567.5),
        ("1.234.567,5", 1234567.5),
        ("12,34,567", 1234567),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("0,125", 0.125),
        ("-$1,234.50", -1234.5),
        ("12,5 €", 12.5),
        ("34344 kr", 34344),
        ("kr. 1.200,50", 1200.5),
        ("1 200 zł", 1200),
        ("12 SEK", 12),
        ("1.200,- Kč", 1200),
        ("(12 €)", -12),
        ("$(12)", -12),
        ("(12.5%)", -0.125),
        ("Rs. 12", 12),
        ("(12.5)", -12.5),
        ("12.5-", -12.5),
        ("\u221212.5", -12.5),
        ("12,5 %", 0.125),
        ("1,5E+03", 1500),
        ("\uff11\uff12", 12),
        (".43", 0.43),
    ],
)
def test_spellings_of_numbers(read, cell, value):
    assert read(f"name\tx\na\t{cell}\nb\t7\n").values[:, 0].tolist() == [value, 7]


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", ".", "?", "-", "#DIV/0!", "NULL"])
def test_spellings_of_missing(read, cell):
    cases = read(CLEAN.replace("13.2,236", f"{cell},236"))
    assert np.argwhere(np.isnan(cases.values)).tolist() == [[0, 0]]


def test_missing_codes(read):
    cases = read("n,x\na,-99.0\nb,refused\nc,1\nd,2", na=["-99", "refused"])
    np.testing.assert_array_equal(cases.values[:, 0], [np.nan, np.nan, 1, 2])


def test_a_case_with_no_values_stays_a_case(read):
    cases = read("n,x,y\na,NA,NA\nb,1,2\nc,5,3\nd,,\n")
    assert cases.names == ["a", "b", "c", "d"]


def test_a_last_case_that_repeats_another_is_no_total(read):
    cases = read("x,y\n29.5,43.9\n5.5,2.5\n25.5,2.5\n1.5,4.5\n27.909,39.123\n27.909,39.123")
    assert cases.values[-2:].tolist() == [[27.909, 39.123]] * 2


@pytest.mark.parametrize("below", ["", "\nTotal,19,21"])
@pytest.mark.parametrize("name", ["Max", "SD", "N"])
def test_a_last_case_may_be_named_like_a_statistic(read, name, below):
    cases = read(f"who,x,y\nAl,5,4\nBo,1,5\nCy,5,5\nDi,3,2\n{name},5,5{below}")
    assert cases.names == ["Al", "Bo", "Cy", "Di", name]


def test_a_label_may_look_like_a_missing_value(read):
    assert read("country,x\nNA,1\nDE,5\nFR,2").names == ["NA", "DE", "FR"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("n;x;y\na;1.234;2,5\nb;2.500;1", {}, [1234, 2500]),
        ("n;x;y\na;1.234;2.5\nb;2.500;1", {}, [1.234, 2.5]),
        ("n,x\na,1.234\nb,2.500", {}, [1.234, 2.5]),
        ("n;x\na;1,234\nb;2,5", {}, [1.234, 2.5]),
        ("n,x\na,1.200 €\nb,950 €\nc,1.150 €", {}, [1200, 950, 1150]),
        ("n;x\na;1.200 kr\nb;950 kr", {}, [1200, 950]),
        ('n,x\na,"£34,344"\nb,£950', {}, [34344, 950]),
        ('n,x,y\na,"£34,344",1.5\nb,£950,2', {}, [34344, 950]),
        ('n,x,y\na,1.200,"£34,344"\nb,950,£950', {}, [1.2, 950]),
        ("n,x\na,$3.499\nb,$0.999", {}, [3.499, 0.999]),
        ("n,x\na,$3.499\nb,$3.599", {"decimal": "."}, [3.499, 3.599]),
        ("n;x\na;1,234\nb;2,500", {"decimal": "."}, [1234, 2500]),
        ("n;x\na;1,234\nb;2,500", {"decimal": ","}, [1.234, 2.5]),
    ],
)
def test_three_digits_after_a_mark(read, content, options, expected):
    assert read(content, **options).values[:, 0].tolist() == expected


def test_money_taken_as_thousands_is_reported(read):
    read("n,x\na,1.200 €\nb,950 €")
    assert 'Read "1.200 €" as 1200' in read.notes


REFUSED = {
    "money against the other columns": ("n,x,y\na,$3.499,1.5\nb,$3.599,2", "3.499 or 3499.*--decimal"),
    "money with both marks": ("n\tx\na\t1.200 €\nb\t1,300 €", "1.2 or 1200.*--decimal"),
    "a bad cell": (
        CLEAN.replace("Alaska,10", "Alaska,approx 10"),
        r'row 3 \(Alaska\), column Murder: "approx 10".*--na; or .* --exclude',
    ),
    "a bad first cell": (CLEAN.replace("13.2,236", "13..2,236"), r"row 2 \(Alabama\), column Murder"),
    "a bad cell in an unnamed column": ("1.5,2\n3,9\n4,x\n7,1", 'row 3, column 2: "x"'),
    "units in every cell": (with_column("Mass", [f"{n} kg" for n in range(50)]), 'column Mass: "0 kg"'),
    "two decimal marks": (EUROPEAN.replace("13,2;236", "13.2;236"), r'row 2 .*"13.2" .* decimal mark'),
    "thousands or decimals": ("n;x\na;1,234\nb;2,500", r'"1,234" could be 1234 or 1.234.*--decimal'),
    "infinity": (CLEAN.replace("Alaska,10", "Alaska,Inf"), r"row 3 \(Alaska\), column Murder.*infinite"),
    "a stray separator": (CLEAN.replace("Alaska,10", "Alaska,1,000"), "row 3 .* more cells"),
    "an unclosed quote": (CLEAN.replace("Alaska", '"Alaska'), "row 3 .* quote"),
    "a false total": (CLEAN + "Total,1,2,3,4", "row 52 .* summary.*--rows 2-51"),
    "a false spread": (CLEAN + "Mean,7.79,170.8,65.5,21.2\nSD,1,2,3,4", "row 53 .* summary.*--rows 2-51$"),
    "a subtotal": (
        with_rows(HEADER, *LINES[:2], "Subtotal,23.2,499,106,65.7", *LINES[2:]),
        "row 4 .* summary.*--rows 2-3,5-52$",
    ),
    "a possible identifier": (FRAME.set_axis(range(1000, 1150, 3)).to_csv(index_label="Org"), "Org.*--label"),
    "an identifier beside the names": (with_column("Store", range(100, 250, 3)), "Store.*--exclude"),
    "row numbers after sorting": (
        FRAME.assign(k=range(50)).sort_values("Rape").to_csv(),
        "column k .*identifier",
    ),
    "a possible header": ("s,400,410,420\na,1.5,2,9\nb,3,1,2", "row 1 .* --header-row"),
    "no cases": (HEADER, "no cases"),
    "nothing": ("\n\n", "empty"),
    "no numbers": ("a,b\nx,y\nz,w\nv,y", "no column of numbers"),
}


@pytest.mark.parametrize("variant", REFUSED)
def test_messages_name_the_cause(read, variant):
    content, message = REFUSED[variant]
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "variables", "names"),
    [
        ("1.5,2\n3,9\n", ["column 1", "column 2"], None),
        ("a,1.5,2\nb,3,9\n", ["column 2", "column 3"], ["a", "b"]),
        ("x\n0\n1\n2\n3\n4\n", ["x"], None),
        ("x,y\n1,5\n2,9\n3,4\n", ["x", "y"], None),
        ("Spending\nOrg,2019,2020\na,5,6\nb,7,1", ["2019", "2020"], ["a", "b"]),
        (",0,1\n0,0.5,0.25\n1,1.5,0.5\n2,3,1", ["0", "1"], ["0", "1", "2"]),
        ('"x" "y"\n"a" 1 2\n"b" 5 3\n', ["x", "y"], ["a", "b"]),
        ("case,x\n7,1.5\n3,2\n", ["x"], ["7", "3"]),
        ("site,NO,NO2\na,1.5,2\nb,3,4", ["NO", "NO2"], ["a", "b"]),
        ("name,swims,flies\na,yes,no\nb,no,no", ["swims", "flies"], ["a", "b"]),
    ],
)
def test_headers_and_labels(read, content, variables, names):
    cases = read(content)
    assert (cases.variables, cases.names) == (variables, names)


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        ({"variables": ["rape,murder"]}, ["Rape", "Murder"]),
        ({"variables": ["Assault:Rape"], "exclude": ["urban pop"]}, ["Assault", "Rape"]),
        ({"variables": ["2", "5"]}, ["Murder", "Rape"]),
        ({"label": "Assault"}, ["Murder", "UrbanPop", "Rape"]),
    ],
)
def test_choosing_columns(read, options, variables):
    cases = read(CLEAN, **options)
    assert cases.variables == variables
    np.testing.assert_array_equal(cases.values, FRAME[variables].to_numpy())


def test_options_settle_what_is_ambiguous(read):
    assert len(read(REFUSED["a false total"][0], rows=[range(2, 53)]).values) == 51
    assert read(REFUSED["a possible header"][0], header_row=1).variables == ["400", "410", "420"]
    assert read(REFUSED["a possible header"][0], header_row=0).names == ["s", "a", "b"]
    assert read(REFUSED["a possible identifier"][0], variables=["Org:Rape"]).variables[0] == "Org"
    assert read(REFUSED["a possible identifier"][0], label="Org").names[0] == "1000"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": ["Theft"]}, "no column Theft; the columns are State, Murder"),
        ({"variables": ["State"]}, '"Alabama" is not a number'),
        ({"sheet": "a"}, "--sheet does not apply"),
        ({"header_row": 90}, "row 90"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, **options)


def test_a_table_sorted_by_a_count_is_not_queried(read):
    frame = FRAME.assign(Murder=np.arange(50) ** 3 + 5)
    assert read(frame.to_csv()).variables == list(FRAME.columns)


@pytest.mark.parametrize("name", ["Ref", "UKPRN", ""])
@pytest.mark.parametrize("cases", [4, 50])
def test_codes_ahead_of_the_names_are_queried(read, name, cases):
    codes = np.random.default_rng(0).choice(range(1000, 10_000), 50, replace=False)
    content = with_rows(*with_column(name, codes).splitlines()[: cases + 1])
    with pytest.raises(ValueError, match=f'identifier.*--exclude "{name or "column 1"}"'):
        read(content)
    assert read(content, exclude=[name or "column 1"]).variables == list(FRAME.columns)


def test_counts_ahead_of_a_last_column_of_names_are_variables(read):
    assert read("x,y,n\n1200,7,a\n3400,2,b\n2100,9,c\n9000,4,d\n1700,1,e").variables == ["x", "y"]


@pytest.mark.parametrize("name", ["ID cards", "Post code", "Fees"])
def test_money_is_never_an_identifier(read, name):
    cases = read(with_column(name, [f"£{1000 + 7 * n}" for n in range(50)]))
    assert cases.variables == [name, *FRAME.columns]


def test_categories_become_codes(read):
    cases = read("name,colour,x\na,red,1\nb,none,5\nc,red,2\nd,NA,3", categories=True)
    assert cases.to_pandas()["colour"].tolist()[:3] == ["red", "none", "red"]
    assert np.isnan(cases.values[3, 0])


def test_workbook(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Exported today": []}).to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="Arrests", startrow=3, startcol=1)
        book.sheets["Arrests"]["A1"] = "Arrests in 1973"
        pd.DataFrame({"x": [1.234, 2.345], "y": ["1,5", "2,5"]}).to_excel(
            book, sheet_name="Typed", index=False
        )
    cases = read_cases(str(path), Reading())
    assert_is_example(cases)
    assert cases.rows[0] == 5
    assert read_cases(str(path), Reading(sheet="Typed")).values.tolist() == [[1.234, 1.5], [2.345, 2.5]]
    with pytest.raises(ValueError, match="the sheets are Cover, Arrests, Typed"):
        read_cases(str(path), Reading(sheet="Other"))


def test_stored_numbers_as_labels_are_not_padded(tmp_path):
    pd.DataFrame({"dose": [1.234, 2], "x": [5, 7]}).to_excel(path := tmp_path / "a.xlsx", index=False)
    assert read_cases(str(path), Reading(label="dose")).names == ["1.234", "2"]


def test_spss_labels_and_missing_codes(tmp_path):
    frame = pd.DataFrame(
        {"town": [1, 2, 3, 4], "region": [1, 1, 2, 2], "v1": [5, -9, 2, 7], "v2": [1.5, 2, 0, 1]}
    )
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "a.sav",
        column_labels={"v1": "Income"},
        variable_value_labels={
            "town": dict(enumerate("abcd", 1)),
            "region": {1: "N", 2: "S"},
            "v1": {-9: "?"},
        },
        variable_measure={"town": "nominal", "region": "nominal"},
        missing_ranges={"v1": [-9]},
    )
    cases = read_cases(str(path), Reading())
    assert (cases.names, cases.variables) == (list("abcd"), ["Income", "v2"])
    np.testing.assert_array_equal(cases.values[:, 0], [5, np.nan, 2, 7])
    assert read_cases(str(path), Reading(variables=["v1,region"])).values[3].tolist() == [7, 2]


def test_parquet(tmp_path):
    FRAME.to_parquet(path := tmp_path / "a.parquet")
    assert_is_example(read_cases(str(path), Reading()))
    vectors = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    pd.DataFrame({"id": [7, 3, 9], "embedding": list(vectors)}).to_parquet(path)
    cases = read_cases(str(path), Reading())
    np.testing.assert_array_equal(cases.values, vectors, strict=True)
    assert cases.names == ["7", "3", "9"]


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "int64[pyarrow]", "double[pyarrow]", "string"])
def test_parquet_with_gaps(tmp_path, dtype):
    pd.DataFrame({"x": pd.array([5, None, 2], "Int64").astype(dtype)}).to_parquet(path := tmp_path / "a.pq")
    np.testing.assert_array_equal(read_cases(str(path), Reading()).values[:, 0], [5, np.nan, 2])


def test_npy(tmp_path):
    np.save(path := tmp_path / "a.npy", FRAME.to_numpy(np.float32))
    np.testing.assert_array_equal(
        read_cases(str(path), Reading()).values, FRAME.to_numpy(np.float32), strict=True
    )
    np.save(path, np.array([{}, {}]))
    with pytest.raises(ValueError, match="pickle"):
        read_cases(str(path), Reading())


@pytest.mark.parametrize("suffix", ["xlsx", "sav", "parquet", "npy"])
def test_damaged_files(tmp_path, suffix):
    (path := tmp_path / f"a.{suffix}").write_text(CLEAN)
    with pytest.raises(ValueError, match=r"cannot be read as|magic"):
        read_cases(str(path), Reading())
    path.write_text("")
    with pytest.raises(ValueError, match="the file is empty"):
        read_cases(str(path), Reading())
