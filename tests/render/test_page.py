"""HTML reports, as a browser shows them."""

import base64
import html
import re
import shutil
import subprocess
import unittest

from page import GRAPH, GRAPHS, PageTest, main
from tool import AWKWARD, OUR_WORDS, RUNS, SOURCE

LOMO = SOURCE / "fixtures" / "lomo"


class ReportTest(PageTest):
    def printed(self):
        return base64.b64decode(self.browser.call("Page.printToPDF")["data"])

    def unfold(self, selector="details"):
        self.browser.value(f"document.querySelectorAll({selector!r}).forEach(d => d.open = true)")
        self.browser.settle()

    def test_chart_reaches_the_peak_and_zooms(self):
        self.open("report", RUNS / "gpt2")
        browser = self.browser
        peak = self.json("table", RUNS / "gpt2")["table"][0]["total_bytes"]
        self.assertEqual(self.readout("all categories"), f"{peak / 2**30:.2f} GiB")
        share = browser.value("""{ const canvas = document.querySelector(".bands");
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            1 - new Uint32Array(data.buffer).findIndex(pixel => pixel) / (data.length / 4) }""")
        self.assertAlmostEqual(share * browser.value(f"{GRAPH}.yAxisRange()[1]"), peak / 2**30,
                               delta=0.05)
        self.assertIn("Permission is hereby granted", self.texts("footer pre")[0])

        whole, box = browser.value(f"{GRAPH}.xAxisRange()"), browser.box(".plot")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        browser.drag(x, y, 100)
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
            self.assertGreater(pixels.count(bytes.fromhex("56b4e9")), 200)  # activations

    def test_compared_runs_share_a_screen_a_scale_and_a_zoom(self):
        self.open("report", RUNS / "gpt2", RUNS / "gpt2-checkpointed")
        browser = self.browser
        self.assertEqual(len(self.texts(".plot")), 2)
        self.assertLess(browser.box(".timeline")["height"], 900)
        for name in ("all", "step", "time", "+"):
            self.choose(name)
            first, second = browser.value(
                f"{GRAPHS}.map(graph => [...graph.xAxisRange(), ...graph.yAxisRange()])")
            self.assertEqual(first, second)
            self.assertEqual(first[2], 0)
            if name == "step":
                self.assertEqual([round(x, 2) for x in first[:2]], [2, 3])
                self.assertEqual([text.count(", step 2, backward") for text in
                                  self.texts(".reading")], [1, 1])

    def test_the_axis_and_the_readout_of_compared_runs_have_one_clock(self):
        self.open("report", RUNS / "gpt2", RUNS / "gpt2-checkpointed")
        self.choose("time")
        on_axis = self.browser.value("""document.querySelector(".timeline").charts.map(
            chart => chart.graph.toDataXCoord(parseFloat(chart.cursor.style.left)))""")
        read = [float(re.search(r"([\d.]+) s", text)[1]) for text in self.texts(".reading")]
        self.assertEqual(len(read), 2)
        for pair in zip(on_axis, read):
            self.assertAlmostEqual(*pair, delta=0.001)

    def test_of_many_runs_the_table_comes_first_and_each_opens_on_demand(self):
        self.open("report", *sorted(LOMO.iterdir()))
        self.assertLess(self.browser.value("document.querySelector('table').offsetTop"), 600)
        self.assertLess(self.browser.value("document.body.offsetHeight"), 2500)
        self.assertEqual(self.texts(".plot"), [])
        self.hit("nav a:last-child")
        self.assertEqual(len(self.texts(".plot")), 1)
        self.assertIn("tensors hold", self.texts(".run:last-of-type .heading")[0])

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

    def test_a_logs_reading_between_two_steps_is_placed_once(self):
        self.open("timeline", RUNS / "gpt2")
        captions = self.browser.value("""{
            const [{readout, points}] = document.querySelector(".timeline").charts;
            Array.from(points.times, (_, point) => readout.captionOf(point)) }""")
        self.assertEqual([text for text in captions if "no step, step" in text], [])
        self.assertTrue([text for text in captions if "no step" in text])

    def test_evaluation_is_no_step(self):
        self.open("report", RUNS / "resnet50-eval-with-grad")
        self.assertIn("in no step", self.texts(".reading")[0])
        self.choose("time")
        step = self.json("timeline", RUNS / "resnet50-eval-with-grad")["steps"][-1]
        plot, band = self.browser.box(".plot"), self.browser.box(".strip i:last-child")
        end = self.browser.value(f"{GRAPH}.toDataXCoord({band['right'] - plot['x']})")
        self.assertAlmostEqual(end, step["start_s"] + step["duration_s"], delta=0.01)

    def test_a_leak_leads_and_is_marked(self):
        self.open("report", RUNS / "resnet50-leak")
        self.assertRegex(self.texts(".lead")[0], "^The job has a leak of 36.75 MiB a step")
        self.assertEqual(self.texts(".mark.alarm"), ["a leak of 36.75 MiB a step"])
        self.assertEqual(self.readout("of that, the leak"), "404.2 MiB")
        self.assertIn("unknown404.2 MiBholds the leak\n", self.texts("tr"))

    def test_an_unused_model_is_not_blamed_for_the_peak(self):
        self.open("report", RUNS / "stale-model")
        self.assertTrue(self.texts("li[data-kind=unused_model] button"))
        self.assertEqual(self.texts(".mark"), ["peak"])

    def test_a_cap_is_in_the_lead_the_chart_and_the_map(self):
        self.open("report", RUNS / "unet3d-cap11-batch14")
        self.assertIn("ran out of memory at its cap of 11.00 GiB", self.texts(".lead")[0])
        self.assertEqual(self.texts(".limit"), ["cap 11.00 GiB"])
        self.assertTrue(self.texts(".mark .refused"))
        self.choose("segments")
        self.assertTrue(self.texts(".request .refused"))
        self.assertIn("past its cap of 11.00 GiB", self.texts(".view p")[0])

    def test_a_job_that_died_has_one_set_of_figures_and_one_cause(self):
        run = RUNS / "unet3d-cap11-batch14"
        self.open("report", run)
        oom = self.json("summary", run)["ooms"][-1]
        allocated, reserved = (f"{oom[name] / 2**30:.2f} GiB"
                               for name in ("allocated_bytes", "reserved_bytes"))
        self.choose("segments")
        self.assertIn(f"{allocated} in tensors", self.texts(".lead")[0])
        self.assertIn(f"{allocated} is allocated; {reserved} is reserved",
                      self.texts(".heading")[0])
        self.assertIn(f"PyTorch holds {reserved}", self.texts(".view p")[0])
        self.assertNotRegex(self.texts(".view")[0], "gaps|fitted|fragment|too much")

    def test_savings_stand_in_one_section(self):
        self.open("report", RUNS / "gpt2")
        self.assertEqual([text.partition("\n")[0] for text in self.texts("section")
                          if "accumulate=" in text], ["Ways to use less"])

    def test_a_limit_gives_the_recipes_of_plan_and_their_lines(self):
        words = LOMO / "llama7b-adamw", "--gpu-memory=80GiB", "--gpus=2"
        self.open("report", *words)
        plan = self.json("plan", *words)
        self.assertEqual(self.texts("h2")[1], "Ways to use less")
        self.assertEqual(self.texts("#part2 td:first-child")[0].replace(" ", ""),
                         plan["plans"][0]["changes"])
        self.assertEqual(self.texts(".prose pre"), [row["how"] for row in plan["advice"]])

    def test_a_job_that_died_gets_the_lines_of_every_recipe(self):
        run = RUNS / "unet3d-cap11-batch14"
        self.open("report", run)
        self.assertEqual(self.texts(".prose pre"),
                         [row["how"] for row in self.json("plan", run)["advice"]])

    def test_the_median_of_two_ranks_lies_between_them(self):
        self.open("report", RUNS / "ddp-two-ranks")
        [ranks] = self.json("table", RUNS / "ddp-two-ranks")["ranks"]
        middle = (ranks["lowest_bytes"] + ranks["highest_bytes"]) / 2
        self.assertIn(f"{middle / 2**30:.2f}", " ".join(self.texts("td")))

    def test_a_trend_has_each_runs_categories(self):
        runs = RUNS / "gpt2-checkpointed", RUNS / "gpt2"
        self.open("trend", *runs)
        sizes = [row["activations_bytes"] for row in self.json("table", *runs)["table"]]
        widths = self.browser.value("""Array.from(
            document.querySelectorAll(".stacks [title^=activations]"), bar => bar.offsetWidth)""")
        self.assertAlmostEqual(widths[1] / widths[0], sizes[1] / sizes[0], delta=0.1)

    def test_a_series_of_zeros_has_a_reason_and_no_chart(self):
        (self.folder / "gpu.csv").write_text("index, memory.used [MiB]\n" + "0, 0 MiB\n" * 3)
        self.open("timeline", "./gpu.csv", "--units=GiB")
        self.assertEqual(self.texts("figure"), [])
        self.assertIn("There is no chart of GPU 0, as no reading is above 0.", self.texts("p"))

    def test_fingers_scroll_and_zoom(self):
        self.open("report", RUNS / "gpt2", is_phone=True)
        browser, (x, y) = self.browser, self.middle(".plot")
        whole, scale = self.window(), browser.value(f"{GRAPH}.yAxisRange()")
        browser.swipe((x - 20, y, -40, 0), (x + 20, y, 40, 0))
        start, end = self.window()
        self.assertLess(end - start, (whole[1] - whole[0]) / 2)
        browser.swipe((x, y, -80, 0))
        self.assertGreater(self.window()[0], start)

        self.choose("all")
        x, y = self.middle(".plot")
        before = browser.value("scrollY")
        browser.swipe((x, y, 0, -100))
        self.assertTrue(browser.wait_for(f"scrollY > {before + 50}"))
        self.assertEqual((self.window(), browser.value(f"{GRAPH}.yAxisRange()")), (whole, scale))

    def test_a_tap_reads_a_segment(self):
        self.open("report", RUNS / "mlp", is_phone=True)
        self.choose("segments")
        self.hit(".map i")
        self.assertIn("segment of", self.texts(".tip:not([hidden])")[0])

    def test_no_table_is_cut_off_on_a_phone_either_way_up(self):
        for width, height in ((390, 844), (844, 390)):
            self.open("report", RUNS / "gpt2-named", RUNS / "resnet50-oom", is_phone=True)
            self.browser.resize(width, height, is_phone=True)
            self.unfold()
            self.assertEqual(self.browser.value(f"""Array.from(document.querySelectorAll("td"))
                .filter(cell => cell.getBoundingClientRect().right > {width} ||
                        cell.matches(".cut") && cell.scrollWidth > cell.clientWidth).length"""), 0)
            self.assertEqual(self.browser.value("innerWidth"), width)

    def test_a_table_that_is_set_as_cards_is_copied_with_its_headings(self):
        self.open("table", RUNS / "gpt2", RUNS / "mlp", is_phone=True)
        copied = self.browser.value("""{
            const cells = document.querySelector(".cards").querySelectorAll("td");
            getSelection().setBaseAndExtent(cells[0], 0, cells[cells.length - 1], 1);
            const event = new ClipboardEvent("copy", {clipboardData: new DataTransfer()});
            document.dispatchEvent(event);
            event.clipboardData.getData("text/plain") }""")
        rows = [line.split("\t") for line in copied.splitlines()]
        self.assertEqual([row[:2] for row in rows],
                         [["run", "parameters (GiB)"], ["gpt2", "0.46"], ["mlp", "0.08"]])
        self.browser.value("getSelection().selectAllChildren(document.body)")
        self.assertIn("parameters (GiB)", self.browser.value("getSelection().toString()"))

    def test_a_zoom_keeps_the_moment_in_its_place_and_a_new_axis_the_zoom(self):
        self.open("timeline", RUNS / "gpt2")
        whole, place = self.window(), self.browser.box(".cursor")["x"]
        self.choose("+")
        self.browser.value("document.querySelector('.plot').focus()")
        self.browser.press("+")
        start, end = self.window()
        self.assertAlmostEqual(end - start, (whole[1] - whole[0]) / 4)
        self.assertAlmostEqual(self.browser.box(".cursor")["x"], place, delta=4)
        self.choose("time")
        self.choose("events")
        for pair in zip(self.window(), (start, end)):
            self.assertAlmostEqual(*pair, delta=5)
        self.browser.value("document.querySelector('.plot').focus()")
        self.browser.press("0")
        self.assertEqual(self.window(), whole)

    def test_without_the_script_the_modules_and_lines_of_the_peak_remain(self):
        self.open("report", RUNS / "gpt2")
        self.assertEqual(self.texts(".stand-in"), [])
        self.assertEqual(re.findall("class=stand-in><h2>(.*)</h2>", self.page.read_text()),
                         ["Modules", "Top lines"])

    def test_units_reach_charts_and_copied_tables(self):
        self.open("report", RUNS / "gpt2", "--units=MB")
        self.unfold()
        text = self.browser.value("document.querySelector('main').innerText")
        self.assertEqual(re.findall(r".*\d [GM]iB.*", text), [])
        self.assertRegex(self.readout("parameters"), r"^[\d.]+ MB$")
        self.assertIn("0 MB", self.texts(".dygraph-axis-label-y"))
        self.assertEqual([table for table in self.texts(".grid table")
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
            self.unfold()
            text = "\n".join(self.texts(".note, section > p, th, td"))
            self.assertEqual(re.findall(f".*(?:{OUR_WORDS}).*", text), [], run)
            self.assertNotRegex(" ".join(self.texts(".note code")), "summary|top|gpumem")

    def test_it_works_in_a_notebooks_sandbox(self):
        self.open("report", RUNS / "resnet50-oom")
        check = """<script>drawn.then(() => {
            document.querySelector("button[value=segments]").click();
            new ResizeObserver(() => innerWidth && parent.postMessage([
                document.querySelectorAll(".map i").length,
                document.querySelector(".chart").offsetHeight,
                document.documentElement.scrollWidth], "*")).observe(document.body) })</script>"""
        self.page.write_text(f"""<link rel=icon href="data:,">
            <script>told = new Promise(tell => onmessage = message => tell(message.data))</script>
            <iframe sandbox=allow-scripts width=800 height=570
                    srcdoc="{html.escape(self.page.read_text() + check)}"></iframe>""")
        self.browser.open(self.page)
        drawn, height, width = self.browser.value("told")
        self.assertGreater(drawn, 10)
        self.assertLess(height, 570)
        self.assertLessEqual(width, 800)

    def test_names_stay_text(self):
        name = self.store_awkward_run()
        self.open("report", name, RUNS / "mlp")
        self.unfold()
        self.assertIn(name, self.browser.value("document.title"))
        self.assertEqual(self.texts("h2")[:2], ["Diff", "Table"])
        self.hit(".run .list tbody tr")
        self.assertIn(AWKWARD, self.texts(".run .facts")[0])
        for view in ("tensors", "lines", "stacks"):
            self.hit(f".run button[value={view}]")
            self.assertIn(AWKWARD, self.texts(".run .view")[0])
        self.assertEqual(self.texts("#injected"), [])

    def test_each_rank_has_a_chart(self):
        self.open("report", RUNS / "ddp-two-ranks")
        self.assertEqual(len(self.texts(".plot")), 2)
        self.assertIn("Ranks", self.texts("h2"))
        self.assertRegex(self.texts(".heading")[0], "^rank 1")
        self.hit(".chart + .chart .plot")
        self.assertRegex(self.texts(".heading")[0], "^rank 0")

    def test_a_log_alone(self):
        self.open("report", RUNS / "gpt2" / "gpu.csv.zst")
        self.assertEqual(self.texts("h2"), ["Summary", "Timeline", "Sources"])

    def test_another_command(self):
        self.open("top", RUNS / "mlp", "--by=category")
        self.assertIn("parameters", self.texts("td"))


if __name__ == "__main__":
    main()
