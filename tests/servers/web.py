"""An HTTP server on loopback whose answers a test can tamper with."""

import json
import ssl
import threading
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return parse_qs(urlsplit(self.target).query)

    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    json: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Whether the connection drops halfway through the body.
    is_cut: bool = False


class Web(ThreadingHTTPServer):
    """Answers with `answer(request)`, or with `hook(request, proceed)` once that is set."""

    def __init__(self, answer, tls=None, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.answer, self.hook, self.requests, self.port = answer, None, [], self.server_port
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request, server = Request(self.command, self.path, headers, body), self.server
        server.requests.append(request)
        hook = server.hook or (lambda _, proceed: proceed())
        answer = hook(request, lambda: server.answer(request))
        body = answer.json if isinstance(answer.json, bytes) else json.dumps(answer.json).encode()
        self.send_response(answer.status)
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        for header in (usual | answer.headers).items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if answer.is_cut else body)
        self.close_connection |= answer.is_cut

    do_POST = do_HEAD = do_OPTIONS = do_GET

    def log_message(self, *_):
        pass


def proxy(port, tls=None):
    """A `Web` in front of the server on `port`."""

    def forward(request):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request(request.method, request.target, request.body, request.headers)
        with connection.getresponse() as response:
            return Answer(json.load(response), response.status)

    return Web(forward, tls)
