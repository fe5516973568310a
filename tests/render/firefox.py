"""Headless Firefox, driven through Marionette on a loopback port of its own choosing."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# With no name resolved and no proxy, nothing that Firefox does by itself leaves the machine.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
               "network.trr.mode": 5, "network.captive-portal-service.enabled": False,
               "network.connectivity-service.enabled": False, "app.normandy.enabled": False,
               "datareporting.policy.dataSubmissionEnabled": False, "dom.push.enabled": False}
PATIENCE_S = 300


class Firefox:
    def __init__(self):
        self.profile = Path(tempfile.mkdtemp())
        (self.profile / "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()))
        self.process = subprocess.Popen(
            [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", self.profile],
            env={"HOME": str(self.profile), "PATH": "/usr/bin:/bin"},
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def connect(self):
        port, deadline = self.profile / "MarionetteActivePort", time.monotonic() + PATIENCE_S
        while not (port.exists() and port.read_text()):
            assert self.process.poll() is None and time.monotonic() < deadline, "no Firefox"
            time.sleep(0.1)
        with socket.create_connection(("127.0.0.1", int(port.read_text())), PATIENCE_S) as link:
            self.stream = link.makefile("rwb")
        self.receive()
        self.call("NewSession")

    def close(self):
        self.process.terminate()
        self.process.wait(PATIENCE_S)
        if hasattr(self, "stream"):
            self.stream.close()
        shutil.rmtree(self.profile, ignore_errors=True)

    def receive(self):
        length = b""
        while (digit := self.stream.read(1)) != b":":
            assert digit, "Firefox ended"
            length += digit
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **params):
        message = json.dumps([0, 1, f"WebDriver:{command}", params]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result.get("value")

    def value(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[])

    def press(self, key):
        actions = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        self.call("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])
