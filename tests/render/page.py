"""What the tests of the page in Chromium share."""

import sys
import unittest

from browser import CHROMIUM, Browser
from tool import ToolTest, build_has_html

GRAPHS = "document.querySelector('.timeline').charts.map(chart => chart.graph)"
GRAPH = f"{GRAPHS}[0]"


class PageTest(ToolTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def open(self, *words, is_phone=False):
        self.browser.resize(390 if is_phone else 1280, is_phone=is_phone)
        self.page, self.is_phone = self.folder / "page.html", is_phone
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

    def choose(self, name):
        self.browser.value(f"""Array.from(document.querySelectorAll("button"))
            .find(button => button.textContent === {name!r}).click()""")

    def window(self):
        return self.browser.value(f"{GRAPH}.xAxisRange()")

    def middle(self, selector, across=0.5, down=0.5):
        box = self.browser.box(selector)
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def hit(self, selector, across=0.5, down=0.5):
        """Clicks it or, on a phone, taps it."""
        x, y = self.middle(selector, across, down)
        if self.is_phone:
            self.browser.swipe((x, y, 0, 0))
        else:
            self.browser.click(x, y)
        self.browser.settle()

    def readout(self, name):
        return next(text[len(name):] for text in self.texts(".readings > *")
                    if text.startswith(name))


def main():
    if not CHROMIUM or not build_has_html():
        print("skipped: needs Chromium, and a build with dygraphs")
        sys.exit(77)
    unittest.main()
