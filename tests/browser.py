"""Laying out a page in a real browser: Chromium, without a window and without a driver."""

import html
import json
import os
import re
import shutil

import pytest

from tests.helpers import succeed

NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
FLAGS = ["--headless", "--disable-gpu", "--no-first-run", "--disable-quic", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync", "--disable-dev-shm-usage"]


def measure(page, widths, script):
    """The value of a JavaScript expression at each width. In it, `page` is the document.

    The page may run no script, so it is put in frames of a document that may.
    """
    if not (browser := next(filter(None, map(shutil.which, NAMES)), None)):
        (pytest.fail if os.environ.get("LPRM_REQUIRE_BROWSER") else pytest.skip)("needs Chromium")
    source = html.escape(page.read_text("utf-8"))
    frames = "".join(f'<iframe width="{width}" height="800" srcdoc="{source}"></iframe>' for width in widths)
    (outer := page.with_name("frames.html")).write_text(
        f"""<!doctype html><meta charset="utf-8">{frames}<script>onload = () => {{
            const pages = [...document.querySelectorAll("iframe")].map(frame => frame.contentDocument);
            document.body.innerText = JSON.stringify(pages.map(page => ({script})));
        }}</script>""",
        "utf-8",
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *FLAGS, *as_root, f"--user-data-dir={page.with_name('profile')}", "--dump-dom", outer.as_uri()]
    return json.loads(html.unescape(re.search("<body>(.*)</body>", succeed(command), re.S)[1]))
