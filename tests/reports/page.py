"""HTML reports, as a browser shows them."""

import base64
import shutil
import subprocess
import sys
import unittest

from browser import CHROMIUM, Browser
from tool import AWKWARD, RUNS, ToolTest

GRAPH = "document.querySelector('.timeline').graphs[0]"


class PageTest(ToolTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def open(self, *words):
        self.page = self.folder / "page.html"
        self.tool(*words, "-o", self.page)
        self.browser.open(self.page)

    def tearDown(self):
        self.browser.value("new Promise(requestAnimationFrame)")
        self.assertEqual(self.browser.complaints(), [])
        self.assertEqual(self.browser.requests(), [self.page.as_uri()])
        self.assertTrue(self.browser.value("document.documentElement.scrollWidth <= innerWidth"))

    def texts(self, selector):
        return self.browser.value(
            f"Array.from(document.querySelectorAll({selector!r}), node => node.textContent)")

    def test_chart_reaches_the_peak_and_zooms(self):
        self.open("report", RUNS / "gpt2")
        browser = self.browser
        peak = self.json("table", RUNS / "gpt2")["table"][0]["total_bytes"]
        drawn = browser.value(f"""Math.max(...Array.from(
            {{length: {GRAPH}.numRows()}}, (_, row) => {GRAPH}.getValue(row, 1)))""")
        self.assertEqual(drawn * 2**30, peak)
        self.assertIn("Permission is hereby granted", self.texts("footer pre")[0])

        whole, box = browser.value(f"{GRAPH}.xAxisRange()"), browser.box(".plot")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind, offset in (("Pressed", 0), ("Moved", 50), ("Moved", 100), ("Released", 100)):
            browser.mouse(kind, x + offset, y)
        start, end = browser.value(f"{GRAPH}.xAxisRange()")
        self.assertAlmostEqual((end - start) / (whole[1] - whole[0]), 0.1, delta=0.02)
        browser.click(x, y)
        browser.click(x, y, clicks=2)
        self.assertEqual(browser.value(f"{GRAPH}.xAxisRange()"), whole)

    def test_chart_survives_a_tiny_window_and_printing(self):
        self.open("timeline", RUNS / "gpt2")
        for width in (1, 1280):
            self.browser.call("Emulation.setDeviceMetricsOverride", width=width, height=900,
                              deviceScaleFactor=1, mobile=False)
            self.browser.value("new Promise(requestAnimationFrame)")
        printed = base64.b64decode(self.browser.call("Page.printToPDF")["data"])
        self.assertEqual(self.texts(".strip i")[:4], ["1", "2", "3", "4"])
        if shutil.which("pdftoppm"):
            pixels = subprocess.run(["pdftoppm", "-r", "50", "-l", "1"], input=printed,
                                    capture_output=True, check=True).stdout
            self.assertGreater(pixels.count(bytes.fromhex("56b4e9")), 500)  # activations

    def test_icicle_is_searched_and_zoomed(self):
        self.open("report", self.store_awkward_run())
        browser = self.browser
        browser.value("document.querySelector('.icicle input').focus()")
        browser.call("Input.insertText", text="TRAIN.py:11")
        self.assertIn("12.00 MiB (33.3%) under matching frames", self.texts(".icicle output")[0])
        narrow = browser.box(".match")
        browser.click(narrow["x"] + 5, narrow["y"] + 5)
        self.assertAlmostEqual(browser.box(".match")["width"], 3 * narrow["width"], delta=2)

    def test_names_stay_text(self):
        name = self.store_awkward_run()
        self.open("report", name, RUNS / "mlp")
        self.assertEqual(self.texts("#injected"), [])
        self.assertIn(name, self.browser.value("document.title"))
        for selector in ("td", ".frames div"):
            self.assertTrue(any(AWKWARD in text for text in self.texts(selector)), selector)
        self.assertEqual(self.texts("h2")[:2], ["Diff", "Table"])

    def test_oom_is_marked_and_mapped(self):
        self.open("report", RUNS / "resnet50-oom")
        self.assertTrue(self.texts(".mark.alarm"))
        self.assertTrue(self.texts(".map .free"))
        self.assertTrue(any("The request that failed" in text for text in self.texts("p")))

    def test_segments_add_up_to_the_reserved_bytes(self):
        self.open("report", RUNS / "resnet50")
        ledger = self.json("summary", RUNS / "resnet50")["ledger"]
        mapped = self.browser.value("""JSON.parse(document.querySelector('.segments script').text)
            .segments.reduce((sum, segment) => sum + segment.bytes, 0)""")
        self.assertEqual([mapped], [row["bytes"] for row in ledger if row["item"] == "reserved"])

    def test_each_rank_has_a_chart(self):
        self.open("report", RUNS / "ddp-two-ranks")
        self.assertEqual(len(self.texts(".plot")), 2)
        self.assertIn("Ranks", self.texts("h2"))

    def test_a_log_alone(self):
        self.open("report", RUNS / "gpt2" / "gpu.csv.zst")
        self.assertEqual(self.texts("h2"), ["Summary", "Timeline", "Sources"])

    def test_another_command(self):
        self.open("top", RUNS / "mlp", "--by=category")
        self.assertIn("parameters", self.texts("td"))


class BuildCheck(ToolTest):
    def has_html(self):
        self.setUp()
        done = self.attempt("table", RUNS / "linear", "-o", "page.html")
        self.doCleanups()
        return "this build has no HTML" not in done.stderr


if __name__ == "__main__":
    if not CHROMIUM or not BuildCheck().has_html():
        sys.exit(77)
    unittest.main()
