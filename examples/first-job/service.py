"""A stand-in for the back-office service that the job calls. Amounts are in cents."""

import json
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRADES = [
    {"symbol": "600519", "quantity": 100, "price": 168_850},
    {"symbol": "000001", "quantity": 2_000, "price": 1_142},
    {"symbol": "601318", "quantity": 500, "price": 5_237},
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path != "/trades":
            self.send_error(404)
            return
        control_total = sum(trade["quantity"] * trade["price"] for trade in TRADES)
        self.reply(200, {"trades": TRADES, "count": len(TRADES), "control_total": control_total})

    def do_POST(self) -> None:
        """Accept a settlement at once, and report its outcome later to the URL that Batonflow sent."""
        if self.path != "/settlements":
            self.send_error(404)
            return
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(202, {"accepted": True})
        time.sleep(0.3)  # the slow work
        outcome = {"success": True, "variables": {"settled": order["total"] + order["fees"]}}
        callback = urllib.request.Request(
            self.headers["Batonflow-Callback"], json.dumps(outcome).encode(), {"Content-Type": "application/json"}
        )
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        without_proxy.open(callback, timeout=60).close()

    def reply(self, status: int, body: object) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """Leave the terminal to the job's progress."""


@contextmanager
def running_service() -> Iterator[str]:
    """Serve on a free loopback port, and yield the URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
