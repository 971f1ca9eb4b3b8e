"""The example `orders`, with the real command and a real partner."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from processes import EXAMPLES


def test_orders_reach_the_partner_once_and_in_order(site, postgresql):
    class Partner(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

    posted = []
    postgresql.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, total DECIMAL(10, 2))")
    with HTTPServer(("127.0.0.1", 0), Partner) as partner:
        threading.Thread(target=partner.serve_forever, args=(0.02,), daemon=True).start()
        site.environment |= {"DatabaseUrl": postgresql.url, "PartnerUrl": f"http://127.0.0.1:{partner.server_port}/"}
        for rows in ("(3, 19.99), (2, 5)", "(1, 0.1)"):
            postgresql.run(f"INSERT INTO orders VALUES {rows}")
            site.run("run", EXAMPLES / "orders", "--once")
        partner.shutdown()
    assert posted == [{"order": 2, "amount": 5}, {"order": 3, "amount": 19.99}, {"order": 1, "amount": 0.1}]
    assert site.json("failed") == []
