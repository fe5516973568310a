"""Times a page in headless Chromium, through the tests' driver."""

import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "render"))
from browser import CHROMIUM, Browser  # noqa: E402

VIEWS = ("tensors", "modules", "lines", "stacks", "segments")
# Each promise gives the page's own milliseconds until the frame after the work is drawn.
DRAWN = "new Promise(go => requestAnimationFrame(() => setTimeout(() => go(performance.now()))))"
AWAIT_CLICK = f"""void (window.clicked = new Promise(go => addEventListener("pointerup",
    event => {DRAWN}.then(now => go(now - event.timeStamp)), {{once: true, capture: true}})))"""


@dataclass(frozen=True)
class PageCost:
    ready_s: float  # from the start of the navigation
    usual_click_s: float
    slowest_click_s: float
    most_click_cpu_s: float  # of the page's thread, which other work on the machine hardly changes


def cpu_seconds(browser: Any) -> float:
    metrics = browser.call("Performance.getMetrics")["metrics"]
    return next(float(each["value"]) for each in metrics if each["name"] == "TaskDuration")


def click(browser: Any, selector: str, across: float = 0.5) -> tuple[float, float]:
    """Gives the wall time and the CPU time."""
    box = browser.box(selector)
    browser.settle()
    browser.value(AWAIT_CLICK)
    before_s = cpu_seconds(browser)
    browser.click(box["x"] + across * box["width"], box["y"] + 0.7 * box["height"])
    return float(browser.value("window.clicked")) / 1000, cpu_seconds(browser) - before_s


def use(browser: Any) -> list[tuple[float, float]]:
    """Picks a module, and then three moments and their tensors under each view."""
    seconds = [click(browser, "button[value=modules]"), click(browser, ".list tbody tr")]
    for view in VIEWS:
        seconds.append(click(browser, f"button[value={view}]"))
        seconds += [click(browser, ".plot", across) for across in (0.3, 0.6, 0.9)]
    return seconds


def measure_page(page: Path, runs: int) -> PageCost:
    """Each figure is the median over the loads."""
    if not CHROMIUM:
        sys.exit("Chromium is missing; on Debian: apt-get install chromium")
    browser, loads = Browser(), []
    try:
        browser.call("Performance.enable", timeDomain="threadTicks")
        for _ in range(runs):
            browser.open(page)
            ready_s = browser.value(DRAWN) / 1000
            wall, cpu = zip(*use(browser))
            loads.append((ready_s, statistics.median(wall), max(wall), max(cpu)))
    finally:
        browser.close()
    return PageCost(*(float(statistics.median(figures)) for figures in zip(*loads)))
