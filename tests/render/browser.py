"""Headless Chromium, driven through the DevTools protocol on a pipe."""

import fcntl
import json
import os
import select
import shutil
import subprocess
import tempfile

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"]
PATIENCE_S = 300


class Browser:
    def __init__(self):
        self.profile = tempfile.mkdtemp()
        commands, self.commands = os.pipe()
        self.replies, replies = os.pipe()
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (commands, replies)]

        def place_pipes():
            os.dup2(ends[0], 3)
            os.dup2(ends[1], 4)

        flags = FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        self.process = subprocess.Popen(
            [CHROMIUM, *flags, f"--user-data-dir={self.profile}", "about:blank"],
            preexec_fn=place_pipes, close_fds=False, stderr=subprocess.DEVNULL)
        for end in (commands, replies, *ends):
            os.close(end)
        self.unread, self.events, self.number, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        self.resize(1280)

    def resize(self, width, height=900, is_phone=False):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=is_phone)
        self.call("Emulation.setTouchEmulationEnabled", enabled=is_phone)

    def close(self):
        os.close(self.commands)  # Chromium quits when its pipe ends.
        self.process.wait(PATIENCE_S)
        os.close(self.replies)
        shutil.rmtree(self.profile, ignore_errors=True)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.replies], [], [], PATIENCE_S)[0], "Chromium is silent"
            more = os.read(self.replies, 1 << 20)
            assert more, "Chromium ended"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def send(self, method, **params):
        self.number += 1
        message = {"id": self.number, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")

    def call(self, method, **params):
        self.send(method, **params)
        while self.receive().get("id") != self.number:
            pass
        reply = self.events.pop()
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, fragment=""):
        """Loads the page anew, and waits until its figures are drawn."""
        for url in ("about:blank", path.as_uri() + fragment):
            self.events.clear()
            loader = self.call("Page.navigate", url=url)["loaderId"]
            while not any((event["loaderId"], event["name"]) == (loader, "load")
                          for event in self.seen("Page.lifecycleEvent")):
                self.receive()
        self.value("window.drawn")

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, condition):
        """Gives the expression's value at the first frame at which that is true."""
        return self.value(f"""new Promise(function look(done) {{
            const value = {condition};
            value ? done(value) : requestAnimationFrame(() => look(done)) }})""")

    def box(self, selector):
        """Scrolls to an element, and gives its place in the window."""
        return self.value(f"""{{ const element = document.querySelector({selector!r});
            element.scrollIntoView({{block: "center"}});
            element.getBoundingClientRect().toJSON() }}""")

    def mouse(self, kind, x, y, clicks=1):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, button="left",
                  clickCount=clicks)

    def click(self, x, y, clicks=1):
        self.mouse("Pressed", x, y, clicks)
        self.mouse("Released", x, y, clicks)

    def drag(self, x, y, across, down=0):
        for kind, share in (("Pressed", 0), ("Moved", 0.5), ("Moved", 1), ("Released", 1)):
            self.mouse(kind, x + share * across, y + share * down)

    def press(self, *keys):
        for key in keys:
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key,
                          windowsVirtualKeyCode=9 * (key == "Tab"))

    def swipe(self, *fingers):
        """Each finger is (x, y, moved x, moved y). One that does not move taps. The touch goes
        on without waiting for the page, or a slow machine would make a long press of it."""
        moves = any(finger[2] or finger[3] for finger in fingers)
        for step in range(9 if moves else 1):
            points = [{"id": number, "x": x + across * step / 8, "y": y + down * step / 8}
                      for number, (x, y, across, down) in enumerate(fingers)]
            (self.call if step > 1 else self.send)(
                "Input.dispatchTouchEvent", type="touchMove" if step else "touchStart",
                touchPoints=points)
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        self.settle()

    def settle(self):
        self.value("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
                   ".then(() => window.drawn)")

    def complaints(self):
        return self.seen("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def requests(self):
        urls = [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]
