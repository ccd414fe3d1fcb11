"""Workbooks and JSON, as other programs write them, against the CSV of the same cells."""

import csv
import datetime as dt
import gzip
import io
import json
import random
import re
import shutil
import unittest
import zipfile
from pathlib import Path

import openpyxl
import xlsxwriter
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from support import Case, description

QUICK = "train mlp --steps 2 --hidden 8 --threads 1 --data "
NAMES = ["id", "weight", "town", "code", "day", "ok", "label"]
TOWNS = ["Köln", 'a\\",b', "two\nlines", "<&>", "東京", "_x0041_"]
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def make_rows(count, seed=0):
    draw = random.Random(seed)
    return [
        [
            row + 1,
            None if row % 9 == 4 else round(draw.uniform(1, 9), 3),
            draw.choice(TOWNS[:1] + TOWNS[2:5]),
            draw.choice(["007", "042", "100"]),
            dt.date(2024, 1, 1) + dt.timedelta(draw.randrange(400)),
            draw.random() < 0.5,
            draw.choice(["no", "yes"]),
        ]
        for row in range(count)
    ]


ROWS = make_rows(60)


def write_csv(path, rows, truths=("FALSE", "TRUE")):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [truths[cell] if isinstance(cell, bool) else cell for cell in row] for row in rows
        )


def write_book(path, rows, top=0, left=0, change=None):
    book = openpyxl.Workbook()
    book.active.title = "Data"
    for y, row in enumerate(rows, top + 1):
        for x, cell in enumerate(row, left + 1):
            book.active.cell(y, x, cell)
    if change:
        change(book, book.active)
    book.save(path)
    return path


def write_lines(path, records, **options):
    text = "".join(json.dumps(record, default=str, **options) + "\n" for record in records)
    Path(path).write_text(text, encoding="utf-8")
    return path


def rewrite(source, path, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name).decode()))
    return path


def with_sheet(path, change):
    return rewrite("plain.xlsx", path, lambda name, xml: change(xml) if "sheet1" in name else xml)


def with_prefix(xml):
    xml = re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace(f'xmlns="{MAIN}"', f'xmlns:x="{MAIN}"')
    return xml.replace(MAIN, "http://purl.oclc.org/ooxml/spreadsheetml/main")


class Formats(Case):
    def result(self, data, stdin=b""):
        shutil.rmtree("run", ignore_errors=True)
        result = self.keel(f"{QUICK}{data} --out run", stdin)
        inputs = description("run")["inputs"]
        for column in inputs["columns"]:
            column.pop("decimal", None)
        return result["valid_loss"], inputs

    def train_on_one_number(self):
        write_csv("small.csv", [["x", "y"]] + [[i % 7 + 0.5, i % 2] for i in range(30)])
        self.keel(QUICK + "small.csv --out small")

    def cells(self, path, columns):
        """What keel reads of those columns, beside a column x."""
        rows = self.keel(f"predict small --threads 1 --data {path} --keep {','.join(columns)}")
        return [[row[column] for column in columns] for row in rows]


class Workbooks(Formats):
    def setUp(self):
        super().setUp()
        write_csv("plain.csv", [NAMES, *ROWS])
        write_book("plain.xlsx", [NAMES, *ROWS])

    def test_every_way_to_save_one_gives_the_result_of_the_csv(self):
        def decorate(book, sheet):
            sheet["A1"] = "Weights of 2024"
            sheet.merge_cells("A1:F1")
            sheet["A70"] = "Source: the scales"
            sheet["Z900"].font = sheet["Z7"].font = openpyxl.styles.Font(bold=True)
            book.create_sheet("Old", 0).sheet_state = "hidden"
            book.create_chartsheet("Chart", 0).add_chart(openpyxl.chart.BarChart())
            book.active = 2

        def show_times(book, sheet):
            for cell in sheet["E"]:
                cell.number_format = "YYYY-MM-DD HH:MM:SS"

        def total(book, sheet):
            sheet.append(["Total", "=SUM(B2:B61)"])

        for name, options in ("shared", {}), ("inline", {"constant_memory": True}):
            options |= {"default_date_format": "dd/mm/yy", "date_1904": name == "inline"}
            with xlsxwriter.Workbook(name + ".xlsx", options) as book:
                sheet = book.add_worksheet()
                for y, row in enumerate([NAMES, *ROWS]):
                    sheet.write_row(y, 0, row)
        whole = Path("plain.xlsx").read_bytes()
        Path("packed.xlsx.gz").write_bytes(gzip.compress(whole))
        Path("nameless").write_bytes(whole)
        strict = "http://purl.oclc.org/ooxml/officeDocument/relationships"
        expected = self.result("plain.csv")
        for way in [
            *("plain.xlsx", "shared.xlsx", "inline.xlsx", "packed.xlsx.gz", "nameless"),
            "/dev/stdin",
            "plain.xlsx --decimal comma",
            write_book("framed.xlsm", [NAMES, *ROWS], 4, 2, decorate),
            write_book("midnight.xlsx", [NAMES, *ROWS], change=show_times),
            write_book("total.xlsx", [NAMES, *ROWS], change=total),
            rewrite(
                "shared.xlsx",
                "strict.xlsx",
                lambda _, xml: (with_prefix(xml) if MAIN in xml else xml).replace(
                    RELATIONS, strict
                ),
            ),
        ]:
            self.assertEqual(self.result(way, whole), expected, way)
        tested = [
            self.keel(f"{QUICK}plain.csv --valid {path} --test {path}")["test_loss"]
            for path in ("plain.csv", "framed.xlsm")
        ]
        self.assertEqual(*tested)

    def test_cells_are_what_the_sheet_means(self):
        noon = dt.datetime(2024, 2, 29, 12, 30, 15)
        cases = [
            (0.1 + 0.7, None, "0.7999999999999999"),
            (1.234, "#,##0.00", "1.234"),
            (1e-7, None, "1e-07"),
            (0.125, "0.0%", "0.125"),
            (42, "00000", "00042"),
            (45000, '0 "days"', "45000"),
            (45000, "[Red]0.0;\\d0", "45000"),
            (45000, "General", "45000"),
            (noon, None, "2024-02-29 12:30:15"),
            (noon.replace(microsecond=250000), None, "2024-02-29 12:30:15.250"),
            (noon.date(), "[$-409]mmmm\\ yyyy;@", "2024-02-29"),
            (noon.date(), "mm-dd-yy", "2024-02-29"),
            (dt.date(1950, 6, 1), "mmm", "1950-06-01"),
            (noon.time(), "h:mm AM/PM", "12:30:15"),
            (dt.timedelta(hours=36), "[h]:mm:ss", "36:00:00"),
            (True, None, "TRUE"),
            ("#DIV/0!", None, "#DIV/0!"),
            (CellRichText("a ", TextBlock(InlineFont(b=True), "bold")), None, "a bold"),
            ("one_x000D_\ntwo _x005F_x0041_", None, "one\ntwo _x0041_"),
            (None, None, ""),
            *((town, None, town) for town in TOWNS[:5]),
        ]
        self.train_on_one_number()
        for way in "1900", "1904", "iso":

            def format_cells(book, sheet, way=way):
                book.iso_dates = way == "iso"
                book.epoch = CALENDAR_MAC_1904 if way == "1904" else book.epoch
                for row, (_, style, _) in enumerate(cases, 2):
                    sheet.cell(row, 2).number_format = style or sheet.cell(row, 2).number_format

            rows = [["x", "cell"]] + [[1, case[0]] for case in cases]
            cells = self.cells(write_book("cells.xlsx", rows, change=format_cells), ["cell"])
            self.assertEqual([cell for (cell,) in cells], [case[2] for case in cases], way)

    def test_random_numbers_and_times_read_back_as_openpyxl_reads_them(self):
        draw = random.Random(1)
        rows = [
            [
                1,
                draw.gauss(0, 1) * 10 ** draw.randrange(-12, 12),
                dt.datetime(1900, 1, 1) + dt.timedelta(seconds=int(5e9 * draw.random() ** 4)),
            ]
            for _ in range(700)
        ]
        write_book("random.xlsx", [["x", "number", "time"], *rows])
        self.train_on_one_number()
        stored = list(openpyxl.load_workbook("random.xlsx").active.values)[1:]
        self.assertEqual(
            self.cells("random.xlsx", ["number", "time"]),
            [[repr(number), str(time)] for _, number, time in stored],
        )

    def test_cells_with_no_place_a_phonetic_run_merges_and_gaps(self):
        xml = (
            '<row><c t="str"><v>x</v></c><c t="inlineStr"><is><t>name</t></is></c></row>'
            '<row><c><f>1+1</f><v>2</v></c><c t="inlineStr"><is><r><t>東</t></r><r><t>京</t></r>'
            '<rPh sb="0" eb="2"><t>トウキョウ</t></rPh></is></c></row>'
            "<row><c><v>0.10000000000000001</v></c></row>"
            '<row r="5"><c><v>3.0</v></c><c t="str"><f>""</f><v></v></c></row><row r="9"><c/></row>'
        )
        merges = '<mergeCells><mergeCell ref="B2:B3"/></mergeCells>'
        sheet = f"<worksheet><sheetData>{xml}</sheetData>{merges}</worksheet>"
        self.train_on_one_number()
        self.assertEqual(
            self.cells(with_sheet("bare.xlsx", lambda _: sheet), ["x", "name"]),
            [["2", "東京"], ["0.1", "東京"], ["", ""], ["3", ""]],
        )

    def test_a_number_is_no_thousands_beside_texts_with_decimal_commas(self):
        rows = [["typed", "text", "y"]] + [[1.001 + i % 5, f"{i},5", i % 2] for i in range(40)]
        write_csv("mixed.csv", [[a, b.replace(",", "."), c] for a, b, c in rows])
        self.assertEqual(self.result(write_book("mixed.xlsx", rows)), self.result("mixed.csv"))

    def test_a_sheet_is_chosen_by_name_or_number(self):
        write_book("two.xlsx", [NAMES, *ROWS], change=lambda book, _: book.create_sheet("Cover", 0))
        expected = self.result("plain.csv")
        for sheet in "data", "2":
            self.assertEqual(self.result("two.xlsx --sheet " + sheet), expected)
        self.assertEqual(len(self.keel("predict run --data two.xlsx --sheet 2")), len(ROWS))
        self.refused(QUICK + "two.xlsx", 'sheet "Cover" is empty; --sheet may name "Data"')
        self.refused(
            QUICK + "two.xlsx --sheet 3", 'no sheet "3" for --sheet; it has "Cover", "Data"'
        )

    def test_the_sheet_that_is_named_chooses_the_recipe(self):
        def add_texts(book, _):
            sheet = book.create_sheet("Texts")
            for row in [["said", "label"], *([f"we lost card {i}x", i % 2] for i in range(20))]:
                sheet.append(row)

        write_book("both.xlsx", [NAMES, *ROWS], change=add_texts)
        for flags, recipe in (("", "table"), (" --sheet Texts", "text")):
            self.run_keel("train --epochs 0 --data both.xlsx" + flags, 2)
            self.assertIn(f"the recipe is {recipe}: ", self.remarks)

    def test_errors_name_the_sheet_and_the_cell(self):
        def spoil(value):
            return write_book("bad.xlsx", [NAMES, *ROWS], 4, 2, lambda _, s: s.cell(14, 4, value))

        place = 'bad.xlsx: sheet "Data", cell D14: column "weight": '
        self.result("plain.csv")
        for command in QUICK, "predict run --data ", QUICK + "plain.csv --valid ":
            self.refused(command + spoil("heavy"), place + '"heavy" is not a number')
        self.refused(QUICK + spoil("=1+1"), place + "its formula has not been calculated")
        with xlsxwriter.Workbook("zero.xlsx") as book:
            sheet = book.add_worksheet()
            for y, row in enumerate([["a", "b"], [1, "=A2"], [2, "=A3"]]):
                sheet.write_row(y, 0, row)
        self.refused(QUICK + "zero.xlsx", 'cell B2: column "b": its formula has not been')

    def test_damage_and_limits(self):
        def sheet(rows):
            return lambda _: f"<worksheet><sheetData>{rows}</sheetData></worksheet>"

        for change, cause in [
            (lambda xml: xml[:-40], "xl/worksheets/sheet1.xml is damaged at byte"),
            (lambda _: '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "it has a DOCTYPE"),
            (lambda xml: xml + " " * 34_000_000, "more than the limit of 200 times its size"),
            (lambda _: "<a>" * 100, "deeper than the limit of 64"),
            (sheet(f"<row><c><v>{'1' * 2_000_000}</v></c></row>"), "limit of 1 MiB"),
            (sheet('<row r="2"/><row r="1"/>'), "its rows are out of order"),
            (sheet('<row><c r="XFE1"/></row>'), "limit of 16,384"),
            (sheet('<row><c t="s"><v>999</v></c></row>'), "cell A1: the workbook is damaged"),
        ]:
            self.refused(QUICK + with_sheet("bad.xlsx", change), cause)
        Path("cut.xlsx").write_bytes(Path("plain.xlsx").read_bytes()[:2000])
        self.refused(QUICK + "cut.xlsx", "the file is cut off")


class Json(Formats):
    def test_every_way_to_save_it_gives_the_result_of_the_csv(self):
        write_csv("plain.csv", [NAMES, *ROWS], ("false", "true"))
        records = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
        text = Path(write_lines("plain.jsonl", records, ensure_ascii=False)).read_text("utf-8")
        files = {
            "windows.ndjson": ("\n" + text.replace("\n", "\n\n"))
            .replace("\n", "\r\n")
            .encode("utf-8-sig"),
            "wide.jsonl": text.encode("utf-16"),
            "nan.txt": text.replace("null", "NaN").encode(),
            "packed.jsonl.gz": gzip.compress(text.encode()),
            "line.json": json.dumps(records, default=str).encode(),
            "pretty.json": json.dumps(records, default=str, indent=2).encode(),
            "lists.json": json.dumps([NAMES, *ROWS], default=str).encode(),
        }
        for name, content in files.items():
            Path(name).write_bytes(content)
        expected = self.result("plain.csv")
        for way in [
            *files,
            "plain.jsonl",
            "/dev/stdin",
            write_lines(
                "turned.jsonl", records[:1] + [dict(reversed(r.items())) for r in records[1:]]
            ),
            write_lines(
                "sparse.jsonl", [{k: v for k, v in r.items() if v is not None} for r in records]
            ),
            write_lines("lists.jsonl", [NAMES, *ROWS]),
        ]:
            self.assertEqual(self.result(way, text.encode()), expected, way)

    def test_a_key_may_come_late_and_the_target_stays_last(self):
        rows = [[i % 13, i % 7 if i > 19_000 else None, i % 2] for i in range(20_000)]
        write_csv("late.csv", [["a", "b", "y"], *rows])
        records = [{k: v for k, v in zip("aby", row, strict=True) if v is not None} for row in rows]
        text = Path(write_lines("late.jsonl", records)).read_bytes()
        for way in "late.jsonl", "/dev/stdin":
            self.assertEqual(self.result(way, text), self.result("late.csv"))

    def test_only_a_key_that_training_lacked_at_times_may_be_in_no_record(self):
        records = [{"a": i / 7, "b": i % 5 / 3, "y": i % 2} for i in range(40)]
        self.result(write_lines("a.jsonl", records + [{"a": 1.5, "y": 0}] * 9))
        empty = self.keel("predict run --data " + write_lines("b.jsonl", [{"a": 1, "b": None}]))
        self.assertEqual(
            self.keel("predict run --data " + write_lines("b.jsonl", [{"A": 1}])), empty
        )
        self.refused("predict run --data " + write_lines("b.jsonl", [{"b": 1}]), '"a"')

    def test_nested_values_and_long_numbers(self):
        records = [
            {"x": 1, "id": 2**70 + 1, "home": None, "at": [1.5, 2], "tags": ["é", "b"]},
            {"x": 2, "id": -1e300, "home": {"town": {"name": 'a\\",b'}}, "at": None, "tags": []},
            {},
        ]
        self.train_on_one_number()
        self.assertEqual(
            self.cells(write_lines("a.jsonl", records), ["id", "home.town.name", "at.1", "tags"]),
            [[str(2**70 + 1), "", "2", "é, b"], ["-1e+300", 'a\\",b', "", ""], ["", "", "", ""]],
        )

    def test_errors_name_the_line_or_the_record(self):
        good = [json.dumps({"a": i / 7, "y": i % 2}) for i in range(40)]
        for line, cause in [
            ('{"a": "heavy", "y": 1}', 'bad.jsonl:42: column "a": "heavy" is not a number'),
            ('{"a": 1, "y": None}', "bad.jsonl:42: bad JSON at column"),
            ('{"a": 1.2.3, "y": 1}', "bad.jsonl:42: bad JSON at column"),
            ('{"a": 1, "y": 1', "bad.jsonl:42: bad JSON at column 15: it ends before"),
            ('{"a": 1, "a": 2}', 'bad.jsonl:42: the record has the key "a" twice'),
            ("[1, 2]", "bad.jsonl:42: some records are objects"),
            ('{"a":' * 40 + "1" + "}" * 40, "deeper than the limit of 32"),
        ]:
            Path("bad.jsonl").write_text("\n".join([*good, "", line, *good]))
            self.refused(QUICK + "bad.jsonl", cause)
        Path("bad.json").write_text("[" + ",".join([*good, '{"a": "heavy", "y": 1}']) + "]")
        self.refused(QUICK + "bad.json", 'bad.json: record 41: column "a"')
        write_lines("columns.json", [{"a": {"0": 1, "1": 2}, "y": {"0": 0, "1": 1}}])
        self.refused(QUICK + "columns.json", 'to_json(PATH, orient="records")')
        write_lines("own.jsonl", [{f"k{i}": 1} for i in range(10_000)])
        self.refused(QUICK + "own.jsonl", "share too few keys to be a table")

    def test_a_csv_may_start_with_a_bracket_or_a_brace(self):
        for first in "[Weight],[Label]", '{"kind": 1},label':
            Path("a.csv").write_text(first + "".join(f"\n{i / 7},{i % 2}" for i in range(30)))
            self.result("a.csv")
            self.assertIn("30 rows of 2 columns, separated by commas", self.remarks)


class Others(Formats):
    def test_other_formats_are_refused_with_a_way_to_convert_them(self):
        document = io.BytesIO()
        with zipfile.ZipFile(document, "w") as archive:
            archive.writestr("content.xml", "<a/>")
        for content, advice in [
            (b"PAR1\x15\x04\x15\x00\x00", "pandas.read_parquet('FILE').to_csv("),
            (b"ARROW1\x00\x00\xff\xff\xff\xff", "pandas.read_feather('FILE').to_csv("),
            (
                b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00\x00",
                "or one with a password; save it as xlsx",
            ),
            (document.getvalue(), "is an OpenDocument file; save it as xlsx or CSV"),
        ]:
            Path("data").write_bytes(content)
            self.refused(QUICK + "data", advice)
            self.assertEqual(self.remarks.count("\n"), 1)


if __name__ == "__main__":
    unittest.main()
