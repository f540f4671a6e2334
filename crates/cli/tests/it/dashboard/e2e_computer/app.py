"""An app to preview: a page, an echo of requests, a reply without end and a WebSocket."""

import base64
import hashlib
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = int(sys.argv[1])
PAGE = """<!doctype html><meta charset="utf-8"><title>Pad</title>
<textarea aria-label="Pad" style="position: fixed; inset: 0; width: 100%; height: 100%; font-size: 40px"></textarea>"""
COOKIES = [
    "cart=tea; Domain=localhost; Path=/",
    "drover_sign_in=planted",
    "__HOST-drover_preview=planted; Secure; Path=/",
    "=drover_preview=planted",
]


class App(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/socket":
            self.echo_messages()
        elif self.path == "/endless":
            self.reply(200, {"Content-Type": "text/event-stream"}, "data: 1\n\n")
            self.rfile.read()
        elif self.path == "/away":
            self.reply(302, {"Location": f"http://localhost:{PORT}/there", "X-Accel-Redirect": "/"})
        else:
            self.reply(200, {"Content-Type": "text/html"}, PAGE)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        self.reply(200, {}, json.dumps({"path": self.path, "body": body, **headers}))

    def reply(self, status, headers, body=""):
        self.send_response(status)
        for name, value in [*headers.items(), *(("Set-Cookie", line) for line in COOKIES)]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def echo_messages(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.protocol_version = "HTTP/1.1"
        self.reply(101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept})
        while head := self.rfile.read(6):
            masked = self.rfile.read(head[1] & 127)
            text = bytes(byte ^ head[2 + index % 4] for index, byte in enumerate(masked))
            self.wfile.write(bytes([head[0], len(text)]) + text.upper())


server = ThreadingHTTPServer(("127.0.0.1", PORT), App)
print("Serving", flush=True)
server.serve_forever()
