"""LaTeX tables, as pdflatex sets them."""

import re
import shutil
import subprocess
import sys
import unittest

from tool import OUR_WORDS, RUNS, SOURCE, ToolTest

TWO_COLUMNS = r"\documentclass[twocolumn]{article}\usepackage{booktabs}"
ONE_COLUMN = r"\documentclass{article}\usepackage{booktabs,graphicx}"
JOBS = [RUNS / name for name in ("gpt2", "gpt2-checkpointed", "ddp-two-ranks", "resnet50-leak")]


class PaperTest(ToolTest):
    def typeset(self, latex, preamble=TWO_COLUMNS):
        (self.folder / "paper.tex").write_text(
            f"{preamble}\\begin{{document}}\n{latex}\\end{{document}}\n")
        done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=self.folder,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="replace")
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertEqual(re.findall("(?:Overfull|.*Float too large).*\n.*", done.stdout), [])

    def test_the_table_is_one_tabular_that_fits(self):
        for runs in (JOBS, sorted((SOURCE / "fixtures" / "lomo").glob("llama*"))):
            latex = self.tool("table", *runs, "--format=latex", "--table=table")
            self.assertEqual(latex.count(r"\begin{tabular}"), 1)
            self.typeset(latex)
            self.typeset(latex, ONE_COLUMN)

    def test_few_columns_take_one_column_of_the_paper(self):
        latex = self.tool("table", JOBS[0], "--format=latex", "--at=each",
                          "--columns=parameters,gradients,activations")
        self.assertIn(r"\begin{table}", latex)
        self.typeset(latex)

    def test_caption_label_and_row_names(self):
        latex = self.tool("table", *JOBS[:2], "--format=latex", "--caption=50% less",
                          "--label=tab:memory", "--row-names=Plain,With recomputation",
                          "--no-notes")
        self.assertIn("\\caption{50\\% less (GiB)}\n\\label{tab:memory}\n", latex)
        self.assertEqual(re.findall(r"^([A-Za-z ]+) & \d", latex, re.M),
                         ["Plain", "With recomputation"])
        self.assertRegex(latex, r"\\end\{tabular\}\}\n\\end\{table\*\}\s*$")
        self.typeset(latex)
        for misuse in ("--row-names=One", "--row-names=Same,Same", "--label=a}b"):
            done = self.attempt("table", *JOBS[:2], "--format=latex", misuse)
            self.assertEqual(done.returncode, 2, misuse)

    def test_every_result_fits_and_names_none_of_our_commands(self):
        commands = [("report", JOBS[2], RUNS / "resnet50-oom"), ("table", *JOBS),
                    ("summary", JOBS[3]), ("top", JOBS[0], "--by=stack"), ("whatif", JOBS[0]),
                    ("allocations", JOBS[3], "--rows=100"), ("summary", JOBS[2], "--table=sources"),
                    ("top", self.store_awkward_run(), "--by=function,file")]
        latex = "\\clearpage\n".join(self.tool(*words, "--format=latex") for words in commands)
        words = latex.replace("-{}-", "--").replace("\\texttt{", "`")
        self.assertEqual(re.findall(f".*(?:{OUR_WORDS}).*", words), [])
        self.typeset(latex)


if __name__ == "__main__":
    if not shutil.which("kpsewhich") or subprocess.run(
            ["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        print("skipped: needs LaTeX with booktabs")
        sys.exit(77)
    unittest.main()
