"""Headless Chromium, showing a folder that is served on the loopback address. The conformance tests use it too."""

import os
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .measuring import Unavailable, need

_QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync")
# WebGL2 through the system's own driver, and WebGPU even where that means SwiftShader.
GRAPHICS = ("--use-angle=gl-egl", "--ignore-gpu-blocklist", "--enable-unsafe-webgpu")


class _Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")  # files may change within Last-Modified's one second
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def served(folder: Path) -> Iterator[str]:
    """The folder's address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def opened(folder: Path, flags: Sequence[str] = GRAPHICS, environment: Mapping[str, str] = {}) -> Iterator[Any]:
    """Playwright's page in a new browser with an empty profile, at the top of the folder."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        raise Unavailable("needs Chromium on the PATH; `make browser` installs it")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # for whom Chromium refuses to start its sandbox
    with served(folder) as address, need("playwright.sync_api", "playwright").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program,
            args=[*_QUIET, *flags],
            env={**os.environ, **environment},
            chromium_sandbox=not is_root,
        )
        try:
            page = browser.new_page(base_url=address)
            page.set_default_timeout(300_000)
            page.goto(address)
            yield page
        finally:
            browser.close()
