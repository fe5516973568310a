"""The manual against the program: its examples print what it shows, and its links lead somewhere.

In a ```console block, "$ " starts a command. The lines under it are its standard output, and a line
of "..." stands for one or more lines that are left out. Once the output has changed on purpose,

    GPUMEM_TEST_PROGRAM=build/gpumem-analyze python3 tests/cli/test_manual.py --rewrite

replaces each stretch of shown lines with the most similar stretch of the output. Read the diff.
"""

import difflib
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("GPUMEM_TEST_PROGRAM", "gpumem-analyze")).resolve()
PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
GAP = "...\n"
BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.M | re.S)
EXAMPLE = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*\n)(?P<shown>(?:(?!\$ ).*\n)*)", re.M)


def lay_out(folder):
    """The root of a source tree, with a job that does nothing and no GPU."""
    (folder / "fixtures").symlink_to(SOURCE / "fixtures")
    (folder / "bin").mkdir()
    (folder / "bin/gpumem-analyze").symlink_to(PROGRAM)
    for name, status in ("python", 0), ("nvidia-smi", 1):
        (folder / "bin" / name).write_text(f"#!/bin/sh\nexit {status}\n")
        (folder / "bin" / name).chmod(0o700)


def run(command, folder):
    environment = {**os.environ, "PATH": f"{folder}/bin:{os.environ['PATH']}", "COLUMNS": "100",
                   "LC_ALL": "C.UTF-8", "GPUMEM_DB": "gpumem.db"}
    done = subprocess.run(["sh", "-c", command], cwd=folder, env=environment, encoding="utf-8",
                          stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != (3 if "FAILED" in done.stdout else 0):
        raise AssertionError(f"{command}exits {done.returncode}: {done.stderr}")
    return done.stdout


def shows(shown, output):
    lines = shown.splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)+" if line == GAP else re.escape(line) for line in lines)
    return re.fullmatch(pattern, output) is not None


def most_similar(line, lines, first):
    return max(range(first, len(lines)), default=first,
               key=lambda at: difflib.SequenceMatcher(None, line, lines[at], False).ratio())


def excerpt(shown, output):
    """What the page should show: `output`, with gaps where `shown` has them."""
    if shows(shown, output):
        return shown
    lines = output.splitlines(keepends=True)
    stretches = re.split(r"^\.\.\.\n", shown, flags=re.M)
    text, end = "", 0
    for number, stretch in enumerate(stretches):
        old = stretch.splitlines(keepends=True)
        if old:
            start = most_similar(old[0], lines, end) if number else 0
            text += GAP if start > end else ""
            is_last = number == len(stretches) - 1
            end = len(lines) if is_last else most_similar(old[-1], lines, start) + 1
            text += "".join(lines[start:end])
    return text + (GAP if end < len(lines) else "")


def renewed(page):
    """The page with the output of today. Its commands run in order, in one folder."""
    with tempfile.TemporaryDirectory() as folder:
        def example(found):
            output = run(found["command"], folder)
            return f"$ {found['command']}{excerpt(found['shown'], output)}"

        lay_out(Path(folder))
        return BLOCK.sub(lambda block: EXAMPLE.sub(example, block[0]), page)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class ManualTest(unittest.TestCase):
    maxDiff = None

    def test_the_examples_print_what_the_pages_show(self):
        for page in PAGES:
            text = page.read_text(encoding="utf-8")
            with self.subTest(page.name):
                self.assertEqual(text, renewed(text), "this test's head says how to rewrite it")

    def test_every_command_of_the_readme_and_the_guide_is_an_example(self):
        for page in "README.md", "docs/guide.md":
            text = (SOURCE / page).read_text(encoding="utf-8")
            examples = EXAMPLE.findall("".join(BLOCK.findall(text)))
            self.assertGreaterEqual(len(examples), 3)
            self.assertNotRegex(BLOCK.sub("", text), r"(?m)^[$ ]*gpumem-analyze ")

    def test_only_a_gap_may_stand_for_other_lines(self):
        output = "one\ntwo 2.0\nthree\nfour\n"
        self.assertEqual(excerpt("...\ntwo 2.0\n...\n", output), "...\ntwo 2.0\n...\n")
        self.assertEqual(excerpt("...\ntwo 2.1\n...\n", output), "...\ntwo 2.0\n...\n")
        self.assertEqual(excerpt("one\nthree\n...\n", output), "one\ntwo 2.0\nthree\n...\n")
        self.assertEqual(excerpt("one\n", output), output)
        self.assertEqual(excerpt("", output), GAP)

    def test_links_lead_somewhere(self):
        for page in PAGES:
            links = re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8"))
            for path, anchor in links:
                target = page.parent / path if path else page
                with self.subTest(f"{page.name}: {path}#{anchor}"):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))


if __name__ == "__main__":
    if sys.argv[1:] == ["--rewrite"]:
        for page in PAGES:
            page.write_text(renewed(page.read_text(encoding="utf-8")), encoding="utf-8")
    else:
        unittest.main()
