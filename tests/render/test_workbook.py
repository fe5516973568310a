# needs: openpyxl
"""Workbooks, as openpyxl reads them."""

import re
import unittest
import zipfile

import openpyxl
from tool import AWKWARD, OUR_WORDS, RUNS, ToolTest


def filled(sheet):
    return [cell for row in sheet.iter_rows() for cell in row if cell.value is not None]


class WorkbookTest(ToolTest):
    def open(self, *words):
        """The workbook with its formulas, and with their cached values."""
        self.path = self.folder / "book.xlsx"
        self.tool(*words, "-o", self.path)
        return [openpyxl.load_workbook(self.path, data_only=cached) for cached in (False, True)]

    def charts(self):
        with zipfile.ZipFile(self.path) as book:
            return [book.read(name).decode() for name in book.namelist() if "charts/chart" in name]

    def test_table_has_numbers_units_and_a_formula(self):
        runs = RUNS / "gpt2", RUNS / "resnet50"
        formulas, values = (book["Table"] for book in self.open("table", *runs))
        titles = [cell.value for cell in values[1]]
        for number, row in enumerate(self.json("table", *runs)["table"], 2):
            cells = dict(zip(titles, values[number]))
            self.assertEqual(cells["run"].value, row["run"])
            for name in ("parameters", "activations", "total"):
                self.assertEqual(round(cells[f"{name} (GiB)"].value * 2**30), row[f"{name}_bytes"])
            self.assertRegex(formulas[cells["total (GiB)"].coordinate].value, r"^=SUM\(B\d:")
        self.assertEqual(formulas.freeze_panes, "B2")
        self.assertRegex(formulas.auto_filter.ref, r"^A1:[A-Z]3$")
        self.assertIn('<c:grouping val="stacked"/>', self.charts()[0])
        self.assertIn("0072B2", self.charts()[0])

    def test_table_has_both_views_and_says_how_they_differ(self):
        _, book = self.open("table", RUNS / "gpt2")
        each = self.json("table", RUNS / "gpt2", "--at=each")["table"][0]
        cells = {title.value: cell.value for title, cell in zip(*book["Maxima"][1:2])}
        self.assertEqual(round(cells["gradients (GiB)"] * 2**30), each["gradients_bytes"])
        notes = [str(cell.value) for cell in filled(book["Table"])]
        self.assertTrue(any("each at its own maximum" in note for note in notes))
        self.assertTrue(any("holds no gradients at this moment" in note for note in notes))
        self.assertNotRegex("\n".join(notes), OUR_WORDS)
        self.assertEqual(self.open("table", RUNS / "gpt2", "--at=end")[0].sheetnames, ["Table"])

    def test_report_has_its_sheets_and_every_formula_gives_its_cached_value(self):
        formulas, values = self.open("report", RUNS / "gpt2", RUNS / "gpt2-checkpointed")
        self.assertEqual(formulas.sheetnames[0], "Summary")
        wanted = {"Table", "Diff totals", "Diff categories", "Diff lines", "Ledger 1", "Ledger 2",
                  "Findings 1", "Timeline 1", "Timeline 1 chart", "Top lines 2", "Sources 2"}
        self.assertEqual(wanted - set(formulas.sheetnames), set())
        self.assertGreaterEqual(len(self.charts()), 10)
        checked = set()
        for sheet in formulas:
            cached = values[sheet.title]
            for cell in (cell for cell in filled(sheet) if cell.data_type == "f"):
                ranges = [cached[term if ":" in term else f"{term}:{term}"]
                          for term in re.fullmatch(r"=SUM\((.*)\)", cell.value)[1].split(",")]
                total = sum(term.value or 0 for rows in ranges for row in rows for term in row)
                self.assertAlmostEqual(total, cached[cell.coordinate].value, places=7)
                checked.add(sheet.title)
        self.assertLessEqual({"Table", "Ledger 1", "Diff categories"}, checked)

    def test_names_stay_text(self):
        name = self.store_awkward_run()
        book, _ = self.open("report", name)
        self.assertEqual((book["Table"]["A2"].value, book["Table"]["A2"].data_type), (name, "s"))
        self.assertTrue(any(AWKWARD in str(cell.value) for cell in filled(book["Top lines"])))
        for chart in self.charts():
            self.assertNotIn("<c:f>1+1", chart)

    def test_the_formats_own_escapes_stay_text(self):
        self.store_awkward_run()
        self.tool("query", "select '_x0041_x0042_ _x41_' as a", "-o", "book.xlsx")
        with zipfile.ZipFile(self.folder / "book.xlsx") as book:
            self.assertIn(">_x005F_x0041_x005F_x0042_ _x41_<",
                          book.read("xl/sharedStrings.xml").decode())

    def test_odd_values_break_nothing(self):
        self.store_awkward_run()
        book, _ = self.open("query", """select '<r><</r>' as a, cast(x'41ff01' as text) as b,
            9e999 as c, 9007199254740993 as d, printf('%.40000c', 'x') as e""")
        self.assertEqual([cell.value for cell in book["Rows"][2]],
                         [" <r><</r>", "A??", None, "9007199254740993", "x" * 32767])

    def test_a_workbook_is_whole_or_absent_when_space_runs_out(self):
        self.store_awkward_run()
        sql = """with recursive n(i) as (select 1 union all select i + 1 from n where i < {})
            select 0 as zero from n"""
        for rows, limit in ((5000, 1 << 17), (600000, 1 << 22)):
            done = self.attempt("query", sql.format(rows), "-o", "book.xlsx", file_bytes=limit)
            self.assertEqual(done.returncode, 1, done.stderr)
            self.assertIn("set TMPDIR", done.stderr)
            self.assertEqual(list(self.folder.glob("book*")), [])

    def test_rows_past_the_limit_are_cut_with_a_note(self):
        self.store_awkward_run()
        self.tool("query", """with recursive n(i) as (select 1 union all select i + 1 from n
            where i < 1050000) select i from n""", "-o", "book.xlsx")
        with zipfile.ZipFile(self.folder / "book.xlsx") as book:
            end = book.read("xl/worksheets/sheet1.xml")[-3000:].decode()
        self.assertIn("<v>1048512</v>", end)
        self.assertIn("1048512 of 1050000 rows", end)


if __name__ == "__main__":
    unittest.main()
