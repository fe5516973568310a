"""HTML reports, as a browser shows them."""

import base64
import html
import re
import shutil
import subprocess
import sys
import unittest

from browser import CHROMIUM, Browser
from tool import AWKWARD, OUR_WORDS, RUNS, ToolTest, build_has_html

GRAPHS = "document.querySelector('.timeline').graphs"
GRAPH = f"{GRAPHS}[0]"


class PageTest(ToolTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def open(self, *words, is_phone=False):
        self.browser.resize(390 if is_phone else 1280, is_phone=is_phone)
        self.page = self.folder / "page.html"
        self.tool(*words, "-o", self.page)
        self.browser.open(self.page)

    def tearDown(self):
        self.browser.settle()
        self.assertEqual(self.browser.complaints(), [])
        self.assertEqual(self.browser.requests(), [self.page.as_uri()])
        self.assertTrue(self.browser.value("document.documentElement.scrollWidth <= innerWidth"))

    def texts(self, selector):
        return self.browser.value(
            f"Array.from(document.querySelectorAll({selector!r}), node => node.textContent)")

    def printed(self):
        return base64.b64decode(self.browser.call("Page.printToPDF")["data"])

    def choose(self, name):
        self.browser.value(f"""Array.from(document.querySelectorAll("button"))
            .find(button => button.textContent === {name!r}).click()""")

    def window(self):
        return self.browser.value(f"{GRAPH}.xAxisRange()")

    def middle(self, selector):
        box = self.browser.box(selector)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def readout(self, name):
        return next(text[len(name):] for text in self.texts(".readings > *")
                    if text.startswith(name))

    def test_chart_reaches_the_peak_and_zooms(self):
        self.open("report", RUNS / "gpt2")
        browser = self.browser
        peak = self.json("table", RUNS / "gpt2")["table"][0]["total_bytes"]
        self.assertEqual(self.readout("all categories"), f"{peak / 2**30:.2f} GiB")
        top = browser.value("""{ const canvas = document.querySelector(".plot canvas");
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            new Uint32Array(data.buffer).indexOf(0xff005ed5) / canvas.width }""")  # temporaries
        self.assertAlmostEqual(browser.value(f"{GRAPH}.toDataYCoord({int(top)})"), peak / 2**30,
                               delta=0.15)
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
            self.browser.resize(width)
            self.browser.settle()
        printed = self.printed()
        self.assertEqual(self.texts(".strip i")[:4], ["1", "2", "3", "4"])
        if shutil.which("pdftoppm"):
            pixels = subprocess.run(["pdftoppm", "-r", "50", "-l", "1"], input=printed,
                                    capture_output=True, check=True).stdout
            self.assertGreater(pixels.count(bytes.fromhex("56b4e9")), 500)  # activations

    def test_compared_runs_share_a_screen_a_scale_and_a_zoom(self):
        self.open("report", RUNS / "gpt2", RUNS / "gpt2-checkpointed")
        browser = self.browser
        self.assertEqual(len(self.texts(".plot")), 2)
        self.assertLess(browser.box(".timeline")["height"], 900)
        for name in ("all", "fullest step", "time", "+"):
            self.choose(name)
            first, second = browser.value(
                f"{GRAPHS}.map(graph => [...graph.xAxisRange(), ...graph.yAxisRange()])")
            self.assertEqual(first, second)
            self.assertEqual(first[2], 0)
            if name == "fullest step":
                self.assertEqual(first[:2], [2, 3])
                self.assertEqual([text.count(", step 2, backward") for text in
                                  self.texts(".reading")], [1, 1])

    def test_an_axis_by_events_widens_the_steps(self):
        self.open("timeline", RUNS / "gpt2")
        widths = []
        for axis in ("time", "events"):
            self.choose(axis)
            widths.append(self.browser.box(".strip i:nth-child(2)")["width"])
        self.assertLess(widths[0], 50)
        self.assertGreater(widths[1], 200)

    def test_readout_has_the_age_of_a_sample(self):
        self.open("timeline", RUNS / "gpt2")
        self.assertRegex(self.readout("nvidia-smi: GPU"), r"^7.37 GiB14 ms old; next.* 8.14 GiB")

    def test_evaluation_is_no_step(self):
        self.open("report", RUNS / "resnet50-eval-with-grad")
        self.assertIn("in no step", self.texts(".reading")[0])
        step = self.json("timeline", RUNS / "resnet50-eval-with-grad")["steps"][-1]
        plot, band = self.browser.box(".plot"), self.browser.box(".strip i:last-child")
        end = self.browser.value(f"{GRAPH}.toDataXCoord({band['right'] - plot['x']})")
        self.assertAlmostEqual(end, step["start_s"] + step["duration_s"], delta=0.01)

    def test_a_leak_leads_and_is_marked(self):
        self.open("report", RUNS / "resnet50-leak")
        self.assertRegex(self.texts(".lead")[0], "^The job has a leak of 36.75 MiB a step")
        self.assertEqual(self.texts(".mark.alarm"), ["a leak of 36.75 MiB a step"])

    def test_a_cap_is_in_the_lead_the_chart_and_the_map(self):
        self.open("report", RUNS / "unet3d-cap11-batch14")
        self.assertIn("ran out of memory at its cap of 11.00 GiB", self.texts(".lead")[0])
        self.assertEqual(self.texts(".limit"), ["cap 11.00 GiB"])
        self.assertTrue(self.texts(".mark .refused"))
        room, request = self.texts(".yardstick b")
        self.assertIn("its cap of 11.00 GiB", room)
        self.assertIn("The request that failed", request)
        self.assertTrue(any("past its cap" in text for text in self.texts("p")))

    def test_fingers_scroll_read_and_zoom(self):
        self.open("report", RUNS / "gpt2", is_phone=True)
        browser, (x, y) = self.browser, self.middle(".plot")
        whole, scale = self.window(), browser.value(f"{GRAPH}.yAxisRange()")
        browser.swipe((x, y, 0, 0))
        self.assertRegex(self.texts(".reading")[0], r"^At \d.*step 1")
        browser.swipe((x - 20, y, -40, 0), (x + 20, y, 40, 0))
        start, end = self.window()
        self.assertLess(end - start, (whole[1] - whole[0]) / 2)
        browser.swipe((x, y, -80, 0))
        self.assertGreater(self.window()[0], start)

        self.choose("all")
        before = browser.value("scrollY")
        browser.swipe((x, y, 0, -100))
        self.assertGreater(browser.value("scrollY"), before + 50)
        self.assertEqual((self.window(), browser.value(f"{GRAPH}.yAxisRange()")), (whole, scale))

    def test_a_tap_reads_a_segment(self):
        self.open("report", RUNS / "mlp", is_phone=True)
        self.browser.swipe((*self.middle(".map i"), 0, 0))
        self.assertIn("segment of", self.texts(".tip:not([hidden])")[0])

    def test_no_table_is_cut_off_on_a_phone(self):
        self.open("report", RUNS / "gpt2", RUNS / "resnet50-oom", is_phone=True)
        self.browser.value("document.querySelectorAll('.rows').forEach(rows => rows.open = true)")
        self.browser.settle()
        self.assertEqual(self.browser.value("""Array.from(document.querySelectorAll("td"))
            .filter(cell => cell.getBoundingClientRect().right > 390).length"""), 0)
        self.assertEqual(self.browser.value("innerWidth"), 390)

    def test_keys_read_and_zoom_the_chart(self):
        self.open("timeline", RUNS / "gpt2")
        browser, whole = self.browser, self.window()
        browser.value("Array.from(document.querySelectorAll('button')).pop().focus()")
        browser.press("Tab", "+", "+")
        start, end = self.window()
        self.assertAlmostEqual(end - start, (whole[1] - whole[0]) / 4)
        browser.press("ArrowRight")
        self.assertIn("At the peak", self.texts(".reading")[0])
        browser.press("ArrowRight", "ArrowRight")
        self.assertRegex(self.texts(".reading")[0], r"^At \d")
        browser.press("0")
        self.assertEqual(self.window(), whole)

    def test_keys_enter_the_icicle_and_a_search_lights_the_thinnest_frame(self):
        self.open("report", RUNS / "resnet50")
        browser = self.browser
        browser.value("document.querySelector('.icicle input').focus()")
        browser.press("Tab", "ArrowDown", "ArrowDown", "ArrowRight")
        name, narrow = self.texts(".tip:not([hidden])")[0], browser.box(".current")["width"]
        browser.press("Enter")
        self.assertEqual(self.texts(".tip:not([hidden])"), [name])
        self.assertGreater(browser.box(".current")["width"], 2 * narrow)

        thinnest = browser.value("""{
            const data = JSON.parse(document.querySelector(".icicle script").text);
            const sums = data.names.map(() => 0);
            for (const [, bytes, name] of data.pieces) sums[name] += bytes;
            data.names[sums.indexOf(Math.min(...sums))] }""")
        browser.value("document.querySelector('.icicle input').focus()")
        browser.call("Input.insertText", text=thinnest)
        self.assertIn("(0.0%)", self.texts(".icicle output")[0])
        self.assertGreaterEqual(browser.box(".match")["width"], 6)
        browser.press("Enter")
        self.assertGreater(browser.box(".match")["width"], 1000)

    def test_units_reach_charts_and_copied_tables(self):
        self.open("report", RUNS / "gpt2", "--units=MB")
        text = self.browser.value("document.querySelector('main').innerText")
        self.assertEqual(re.findall(r".*\d [GM]iB.*", text), [])
        self.assertRegex(self.readout("parameters"), r"^[\d.]+ MB$")
        self.assertIn("0 MB", self.texts(".dygraph-axis-label-y"))
        self.assertEqual([table for table in self.texts("table")
                          if re.search(r"\d\.\d\d", table) and "(MB)" not in table], [])

    @unittest.skipUnless(shutil.which("pdftotext"), "needs pdftotext")
    def test_print_has_every_row_of_a_folded_table(self):
        log = "".join(f"{gpu}, {1000 + gpu} MiB\n" for gpu in range(90))
        (self.folder / "gpus.csv").write_text("index, memory.used [MiB]\n" + log)
        self.open("summary", "./gpus.csv")
        rows = self.texts("details.rows tbody td:first-child")
        text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=self.printed(),
                              capture_output=True, check=True).stdout.decode()
        self.assertEqual(len(rows), 90)
        self.assertEqual([row for row in rows if f"{row} " not in text], [])

    def test_no_note_names_our_flags_or_commands(self):
        for run in ("ddp-two-ranks", "resnet50-leak", "resnet50-no-history", "gpt2/gpu.csv.zst"):
            self.open("report", RUNS / run, RUNS / "cupy-and-neighbour")
            text = "\n".join(self.texts(".note, section > p, th, td"))
            self.assertEqual(re.findall(f".*(?:{OUR_WORDS}).*", text), [], run)
            self.assertNotRegex(" ".join(self.texts(".note code")), "summary|top|gpumem")

    def test_it_works_in_a_notebooks_sandbox(self):
        self.open("report", RUNS / "resnet50-oom")
        check = """<script>parent.postMessage([document.querySelectorAll(".mark, .map i").length,
            document.querySelector(".chart").offsetHeight,
            document.documentElement.scrollWidth], "*")</script>"""
        self.page.write_text(f"""<link rel=icon href="data:,">
            <script>told = new Promise(tell => onmessage = message => tell(message.data))</script>
            <iframe sandbox=allow-scripts width=800 height=570
                    srcdoc="{html.escape(self.page.read_text() + check)}"></iframe>""")
        self.browser.open(self.page)
        drawn, height, width = self.browser.value("told")
        self.assertGreater(drawn, 10)
        self.assertLess(height, 570)
        self.assertLessEqual(width, 800)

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
        self.assertRegex(self.texts("section:has(.icicle) .lead")[0], r"rank \d")

    def test_a_log_alone(self):
        self.open("report", RUNS / "gpt2" / "gpu.csv.zst")
        self.assertEqual(self.texts("h2"), ["Summary", "Timeline", "Sources"])

    def test_another_command(self):
        self.open("top", RUNS / "mlp", "--by=category")
        self.assertIn("parameters", self.texts("td"))


if __name__ == "__main__":
    if not CHROMIUM or not build_has_html():
        print("skipped: needs Chromium, and a build with dygraphs")
        sys.exit(77)
    unittest.main()
