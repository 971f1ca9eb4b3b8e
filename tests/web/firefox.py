"""Drives Firefox through its own Marionette port, since Debian has no geckodriver."""

import json
import socket
import subprocess
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.remote.file_detector import UselessFileDetector

from servers import wait_until

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True}
COMMANDS = {
    "newSession": "NewSession",
    "get": "Navigate",
    "goBack": "Back",
    "getCurrentUrl": "GetCurrentURL",
    "w3cExecuteScript": "ExecuteScript",
    "findElement": "FindElement",
    "w3cGetActiveElement": "GetActiveElement",
    "getElementText": "GetElementText",
    "clickElement": "ElementClick",
    "sendKeysToElement": "ElementSendKeys",
    "actions": "PerformActions",
    "screenshot": "TakeScreenshot",
}


class Marionette:
    """Takes Selenium's commands. Each message is JSON, after its length and a colon."""

    def __init__(self, stream):
        self._stream = stream
        self._read()

    def execute(self, command, parameters):
        given = {} if command == "newSession" else parameters
        message = json.dumps([0, 0, f"WebDriver:{COMMANDS[command]}", given]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read()
        if error:
            return {"status": 500, "value": json.dumps({"value": error})}
        return {"value": result if command == "newSession" else result and result["value"]}

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def started(program, profile):
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("".join(lines))
    size = "--width=1200", "--height=900"
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile, *size]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            note = profile / "MarionetteActivePort"
            port = int(wait_until(lambda: note.exists() and note.read_text()))
            with socket.create_connection(("127.0.0.1", port)) as line, line.makefile("rwb") as stream:
                yield webdriver.Remote(
                    Marionette(stream), options=webdriver.FirefoxOptions(), file_detector=UselessFileDetector()
                )
        finally:
            process.terminate()
