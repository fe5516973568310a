"""The page in a second browser engine."""

import sys
import unittest

from firefox import FIREFOX, Firefox
from tool import RUNS, ToolTest, build_has_html

GRAPHS = "document.querySelector('.timeline').charts.map(chart => chart.graph)"


class FirefoxTest(ToolTest):
    def test_every_figure_is_drawn_and_keys_zoom(self):
        page = self.folder / "page.html"
        self.tool("report", RUNS / "resnet50", RUNS / "resnet50-oom", "-o", page)
        browser = Firefox()
        self.addCleanup(browser.close)
        browser.connect()
        browser.call("Navigate", url=page.as_uri())
        browser.call("ExecuteAsyncScript", script="window.drawn.then(arguments[0])", args=[])
        browser.value("[...document.querySelectorAll('button')]"
                      ".find(button => button.textContent === 'OOM').click()")
        browser.value("document.querySelectorAll('.plot')[1].focus()")
        browser.press("\ue013")  # WebDriver's arrow up, which picks a tensor
        for view, selector in (("tensors", ".list td"), ("tensors", ".facts h3"),
                               ("modules", ".bar i"), ("stacks", ".frames div"),
                               ("segments", ".map i"), ("segments", ".request .refused"),
                               ("lines", ".mark.alarm"), ("lines", ".limit")):
            browser.value(f"document.querySelector('button[value={view}]').click()")
            self.assertGreater(browser.value(
                f"document.querySelector('{selector}').getBoundingClientRect().height"), 0)
        self.assertGreater(browser.value("""new Uint32Array(document.querySelectorAll('.plot')[1]
            .querySelector('canvas').getContext('2d').getImageData(0, 0, 900, 300).data.buffer)
            .filter(pixel => pixel === 0xffe9b456).length"""), 1000)  # activations
        self.assertTrue(browser.value("document.documentElement.scrollWidth <= innerWidth"))

        start, end = browser.value(f"{GRAPHS}[1].xAxisRange()")
        browser.value("document.querySelector('.plot').focus()")
        browser.press("+")
        zoomed = browser.value(f"{GRAPHS}[1].xAxisRange()")
        self.assertAlmostEqual(zoomed[1] - zoomed[0], (end - start) / 2)


if __name__ == "__main__":
    if not FIREFOX or not build_has_html():
        print("skipped: needs Firefox, and a build with dygraphs")
        sys.exit(77)
    unittest.main()
