import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import pytest
from helpers import save_minc1

import voxopf


@pytest.fixture
def site(scan, tmp_path, monkeypatch):
    """Serve a stand-in for BrainWeb on loopback. A test can set its ``fault``."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    save_minc1(tmp_path / "served.mnc", scan.truth, scan.affine)
    whole, over = gzip.compress((tmp_path / "served.mnc").read_bytes()), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            """Keep standard error for the command."""

        def do_GET(self):
            server.asked.append(parse_qs(urlparse(self.path).query))
            if server.fault == "silent":
                over.wait()
                return
            bodies = {
                "page": b"<html>Busy</html>",
                "cut": whole[:-500],
                "cut unannounced": whole[:-4],
            }
            self.send_response(503 if server.fault == "status" else 200)
            if server.fault == "cut":
                self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write(bodies.get(server.fault, whole))

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.fault = [], None
    server.options = ["--cache", "cache", "--url", f"http://127.0.0.1:{server.server_port}/"]
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    over.set()
    server.shutdown()
    server.server_close()


def test_files_are_fetched_once_and_cited(site, cli, scan):
    for _ in range(2):
        output = cli("fetch", "--noise", 7, "--bias", 40, *site.options)
    assert "Cocosco" in output.err
    assert voxopf.evaluate(output.out.splitlines()[1], scan.truth_path).mean_dice == 1
    cli("fetch", "--subject", "04", *site.options)
    assert [query["do_download_alias"][0] for query in site.asked] == [
        "T1 ICBM normal 1mm pn7 rf40",
        "phantom_1.0mm_normal_crisp",
        "subject04_t1w",
        "subject04_crisp",
    ]


@pytest.mark.parametrize("fault", ["page", "status", "cut", "cut unannounced", "silent"])
def test_a_bad_download_is_never_cached(site, cli, refused, fault):
    site.fault = fault
    assert "pn3 rf20" in refused("fetch", "--timeout", 0.5, *site.options)
    assert not list(Path("cache").iterdir())
    site.fault = None
    cli("fetch", *site.options)


def test_a_level_that_brainweb_lacks(site, refused):
    assert "0, 1, 3, 5, 7, 9" in refused("fetch", "--noise", 4, *site.options, status=2)
    assert not site.asked


@pytest.mark.parametrize("seconds", ["0", "0.001", "nan", "inf"])
def test_an_impossible_timeout_is_refused(site, refused, seconds):
    assert "timeout cannot be" in refused("fetch", "--timeout", seconds, *site.options, status=2)
