"""Picking moments, tensors and modules in a page gives the figures of the commands."""

import csv
import io
import re
from collections import Counter

from page import GRAPH, PageTest, main
from tool import RUNS

NAMED = RUNS / "gpt2-named"


class MomentTest(PageTest):
    def event(self):
        return int(re.search(r"event (\d+)", self.texts(".reading")[0])[1])

    def top(self, run, by, at):
        return self.json("top", run, f"--by={by}", f"--at={at}", "--rows=all")["top"]

    def rows(self):
        """The key and the bytes of each row of the list, once it shows them all."""
        while self.texts(".view > button"):
            self.browser.value("document.querySelector('.view > button').click()")
        return self.browser.value("""Array.from(document.querySelectorAll(".list tbody tr"),
            row => [row.dataset.key, Number(row.dataset.bytes)])""")

    def search(self, text):
        self.browser.value("document.querySelector('input[type=search]').focus()")
        self.browser.call("Input.insertText", text=text)

    def facts(self):
        return dict(zip(self.texts(".facts dt"), self.texts(".facts dd")))

    def lit_share(self):
        """Of the stack's pixels at the picked moment, those that are not faded."""
        return self.browser.value("""{
            const [chart] = document.querySelector(".timeline").charts, {canvas} = chart.bands;
            const {data} = canvas.getContext("2d").getImageData(
                Math.floor(chart.pixelOf(chart.picked)), 0, 1, canvas.height);
            const alphas = data.filter((alpha, i) => i % 4 === 3 && alpha);
            alphas.filter(alpha => alpha > 100).length / alphas.length }""")

    def assert_shows(self, run, at):
        """The categories, lines, stacks, tensors and segments are those of the commands."""
        text = self.tool("top", run, "--by=category", f"--at={at}")
        count, total = re.search(r"(\d+) blocks hold (\S+ \w+)", text).groups()
        self.assertIn(f"{int(count):,} tensors hold {total}.", self.texts(".heading")[0])
        sizes = re.findall(r"^([a-z_]+) +([\d.]+ \w+) ", text, re.MULTILINE)
        self.assertTrue(sizes)
        for name, size in sizes if self.texts(".readings") else []:
            name = {"total": "all categories", "kv_cache": "KV cache"}.get(name, name)
            self.assertEqual(self.readout(name.replace("_", " ")), size)

        self.choose("lines")
        self.assertCountEqual([(key.split("\n")[0], size) for key, size in self.rows()],
                              [(row["name"], row["bytes"]) for row in self.top(run, "line", at)])
        self.choose("stacks")
        frames = self.browser.value("""Array.from(document.querySelectorAll(".frames div"),
            ({node}) => [node.name, node.bytes]).slice(1)""")
        stacks = self.top(run, "stack", at)
        least = sum(row["bytes"] for row in stacks if not row["depth"]) / 1000
        self.assertCountEqual(frames, [[row["name"], row["bytes"]] for row in stacks
                                       if row["bytes"] >= least and row["name"] != "(itself)"])
        self.choose("segments")
        ledger = {row["item"]: row["bytes"] for row in
                  self.json("summary", run, f"--at={at}")["ledger"]}
        reserved, free = self.browser.value(
            f"[{ledger['reserved']}, {ledger['cached']}].map(sizeText)")
        self.assertRegex(self.texts(".view p")[0], f"^PyTorch holds {reserved} in .* {free} of it")
        self.choose("tensors")
        self.assertEqual([size for _, size in self.rows()], [
            row["requested_bytes"] for row in
            self.json("allocations", run, f"--at={at}")["allocations"]])

    def test_a_click_picks_a_moment(self):
        self.open("report", NAMED)
        self.assert_shows(NAMED, "peak")
        peak = self.event()
        self.hit(".plot", 0.8, 0.05)
        self.assertNotEqual(self.event(), peak)
        self.assert_shows(NAMED, f"event:{self.event()}")

    def test_a_tap_picks_a_moment_and_its_tensor(self):
        run = RUNS / "gpt2-wrapped"
        self.open("report", run, is_phone=True)
        self.hit(".plot", 0.6, 0.9)
        self.assertIn("of what is live", self.facts()["size"])
        self.assertLess(self.browser.value(
            "document.querySelector('.facts h3').getBoundingClientRect().bottom"), 900)
        self.assert_shows(run, f"event:{self.event()}")

    def test_a_tap_does_not_press_the_button_that_it_brings_up(self):
        self.open("report", NAMED, is_phone=True)
        self.hit(".plot", 0.5, 0.93)
        button = self.browser.box(".facts button")
        x, y = button["x"] + button["width"] / 2, button["y"] + button["height"] / 2
        self.choose("×")
        plot = self.browser.box(".plot")
        self.browser.value(f"scrollBy(0, {plot['y'] + 0.93 * plot['height'] - y})")
        self.browser.settle()
        self.browser.swipe((x, y, 0, 0))
        self.assertTrue(self.facts())
        self.assertEqual(self.browser.value(f"{GRAPH}.yAxisRange()[0]"), 0)
        self.assertEqual(self.window()[0], 0)

    def test_keys_move_the_moment_and_at_last_by_single_events(self):
        run = RUNS / "gpt2-varied-cap13-expandable"
        self.open("timeline", run)
        self.browser.value("document.querySelector('.plot').focus()")
        peak = self.event()
        self.browser.press("ArrowLeft", "ArrowLeft")
        before = self.event()
        self.assertLess(before, peak - 100)
        self.browser.press(*"+" * 11, "ArrowRight", "ArrowRight")
        self.assertEqual(self.event(), before + 2)
        self.assert_shows(run, f"event:{before + 2}")

    def test_buttons_go_to_the_oom_the_peak_and_a_steps_peak(self):
        run = RUNS / "unet3d-cap11-batch14"
        self.open("report", run)
        self.assertIn("At the OOM", self.texts(".heading")[0])
        for button, at in (("1", "step:1"), ("peak", "peak"), ("OOM", "oom")):
            self.choose(button)
            self.assert_shows(run, at)

    def test_a_snapshot_without_a_history_has_its_tensors(self):
        self.open("report", RUNS / "resnet50-no-history")
        self.assert_shows(RUNS / "resnet50-no-history", "end")

    def test_a_band_gives_its_tensors_facts_and_stack(self):
        self.open("report", NAMED)
        self.choose("step")
        self.hit(".plot", 0.25, 0.88)
        facts, event = self.facts(), self.event()
        made = int(re.search(r"event (\d+)", facts["made"])[1])
        [block] = [row for row in self.json("allocations", NAMED, f"--at=event:{event}")
                   ["allocations"] if row["alloc_event"] == made]
        self.assertEqual(self.texts(".facts h3"), [block["tensor"]])
        self.assertEqual(facts["shape"], f"{block['shape']} {block['dtype']}")
        self.assertEqual(facts["address"],
                         f"{block['address']}, {block['requested_bytes']:,} bytes")
        self.assertIn(block["place"], self.browser.value(
            "Array.from(document.querySelectorAll('.stack li'), li => li.firstChild.data)"))

        self.choose("Zoom to it")
        low, high = self.browser.value(f"{GRAPH}.yAxisRange()")
        self.assertAlmostEqual((high - low) * 2**20, 9 * block["requested_bytes"], delta=1)
        self.assertIn(block["tensor"], " ".join(self.texts(".names span")))

    def test_keys_walk_the_bands_and_the_list(self):
        self.open("report", NAMED)
        self.browser.value("document.querySelector('.plot').focus()")
        self.browser.press("ArrowDown")
        highest = self.facts()
        self.browser.press("ArrowDown")
        self.assertNotEqual(self.facts()["address"], highest["address"])
        self.browser.press("ArrowUp")
        self.assertEqual(self.facts(), highest)
        self.browser.press("Escape")
        self.assertEqual(self.facts(), {})

        self.browser.value("document.querySelector('.list th:last-child button').focus()")
        self.browser.press("Tab", "ArrowDown", "ArrowDown", "Enter", "ArrowDown", "Enter")
        fourth = self.json("allocations", NAMED, "--at=peak")["allocations"][3]
        self.assertIn(fourth["address"], self.facts()["address"])

    def test_the_list_is_sorted_and_searched(self):
        self.open("report", NAMED)
        blocks = self.json("allocations", NAMED, "--at=peak")["allocations"]
        self.search("C_FC.weight  exp_avg_sq")
        wanted = [row for row in blocks if "c_fc.weight.exp_avg_sq" in (row["tensor"] or "")]
        self.assertGreater(len(wanted), 1)
        for order in (1, -1):
            self.choose("name")
            self.assertEqual(self.texts(".list td.name"),
                             [row["tensor"] for row in wanted][::order])
        self.assertIn(f"in {len(wanted)} tensors", self.texts(".chosen")[0])

    def test_modules_have_their_figures_and_light_their_bands(self):
        self.open("report", NAMED)
        self.choose("3")
        self.choose("modules")
        own = {row["name"]: row["bytes"] for row in self.top(NAMED, "module", "step:3")}
        self.hit(".list tr[data-key$='.mlp']")
        in_mlps = sum(size for name, size in own.items()
                      if re.match(r"transformer\.h\.\d\.mlp", name))
        self.assertIn(["transformer.h.0.mlp", in_mlps], self.rows())
        self.assertAlmostEqual(self.lit_share(), in_mlps / sum(own.values()), delta=0.04)
        self.choose("List them")
        self.assertEqual(sum(size for _, size in self.rows()), in_mlps)

        self.choose("modules")
        self.hit(".list th input")
        totals = {row["module"]: row["total_bytes"] for row in
                  self.json("modules", NAMED, "--at=step:3")["modules"]}
        self.assertIn("transformer.h.1", dict(self.rows()))
        for key, size in self.rows():
            name = key.removesuffix(" itself")
            self.assertEqual(size, totals[key] if name == key else own[name])

    def test_a_model_is_named_by_the_line_that_calls_it_at_the_moment(self):
        self.open("report", RUNS / "resnet50-eval-with-grad")
        self.assertIn("workloads.py:70", self.texts("li[data-kind=unused_graph]")[0])
        self.choose("modules")
        self.assertEqual(self.texts(".list td")[0], "workloads.py:70")
        self.choose("2")
        self.assertEqual(self.texts(".list td")[0], "workloads.py:52")

    def test_a_finding_lights_its_tensors(self):
        for run, kind in (("gpt2", "logits"), ("gpt2-wrapped", "logits"),
                          ("resnet50-leak", "leak")):
            self.open("report", RUNS / run)
            [finding] = [row for row in self.json("summary", RUNS / run)["findings"]
                         if row["kind"] == kind]
            self.hit(f"li[data-kind={kind}] button")
            sizes = [size for _, size in self.rows()]
            if kind == "leak":
                self.assertEqual(Counter(sizes), {finding["bytes"]: 11})
                self.assertEqual(len(self.texts(".list mark")), 11)
            else:
                self.assertEqual(sum(sizes), finding["bytes"])
                self.assertAlmostEqual(self.lit_share(), 0.32, delta=0.03)

    def test_a_frame_is_searched_and_zoomed_to(self):
        self.open("report", self.store_awkward_run())
        self.choose("stacks")
        self.browser.value("document.querySelector('input[type=search]').focus()")
        self.browser.press("Tab", "ArrowDown", "ArrowRight")
        narrow = self.browser.box(".current")["width"]
        self.browser.press("Enter")
        self.assertAlmostEqual(self.browser.box(".current")["width"], 3 * narrow, delta=2)
        self.browser.press("Escape")
        self.search("TRAIN.py:11")
        self.assertIn("12.00 MiB in 1 tensor", self.texts(".chosen")[0])
        self.assertEqual(len(self.texts(".match")), 1)

    def test_the_address_keeps_the_moment_the_zoom_and_what_is_picked(self):
        def state():
            return self.texts(".run :is(.heading, .chosen, .facts, .view, .dygraph-axis-label)")

        self.open("report", RUNS / "mlp", NAMED)
        self.hit("nav a:last-child")
        self.browser.drag(*self.middle(".run .plot", 0.4, 0.6), 200, 90)
        self.hit(".run .plot", 0.5, 0.9)
        self.hit(".run button[value=lines]")
        self.hit(".run .list tbody tr")
        before = state()
        address = self.browser.wait_for("location.hash.includes('light=') && location.hash")
        self.assertRegex(address,
                         r"at=event:\d+&axis=events&zoom=.*&bytes=.*&light=line:.*&tensor=")
        self.browser.open(self.page, address)
        self.assertEqual(state(), before)
        self.browser.open(self.page, "#figure=0&at=event:x&axis=constructor&zoom=9,1&view=set"
                                     "&light=module:1e9&tensor=1e9&chart=7&bytes=,")
        self.assertIn("At the peak", self.texts(".heading")[0])

    def test_a_long_trace_keeps_its_first_steps_its_highest_and_a_findings(self):
        run = RUNS / "resnet50-leak"
        self.open("report", run, "--points=10000")
        steps, kept = self.browser.value("""{
            const [{trace: {steps, moments}}] = document.querySelector(".timeline").charts;
            [Array.from(steps.first, (first, i) => [first, steps.last[i]]),
             Array.from(moments.event)] }""")
        whole = [number for number, (first, last) in enumerate(steps, 1)
                 if set(kept).issuperset(range(first, last + 1))]
        self.assertEqual(whole, [1, 2, 11, 12])
        self.assertEqual(self.texts(".strip.detail i"), ["thinned"])
        self.assertRegex(self.texts(".moment .note")[0], f"^The page has {len(kept)} of the trace")
        self.hit(".plot", 0.5, 0.05)
        self.assertRegex(self.texts(".heading")[0], r"step [5-7]")
        self.assert_shows(run, f"event:{self.event()}")

    def test_a_shorter_trace_keeps_every_block(self):
        self.open("report", RUNS / "mlp")
        listed = csv.DictReader(io.StringIO(self.tool("allocations", RUNS / "mlp", "--format=csv")))
        self.assertEqual(
            self.browser.value("Array.from(document.querySelector('.timeline').charts[0]"
                               ".trace.blocks.address, address => `0x${address.toString(16)}`)"),
            [row["address"] for row in listed])


if __name__ == "__main__":
    main()
