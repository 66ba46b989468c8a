"""Starts the real Chromium: the one on PATH, or else Playwright's own."""

import shutil

# Without these it calls its maker's servers, which is none of the page's doing.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def chromium_path(playwright):
    return shutil.which("chromium") or playwright.chromium.executable_path


def launch(playwright):
    return playwright.chromium.launch(executable_path=chromium_path(playwright), args=_QUIET)
