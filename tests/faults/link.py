"""A TCP proxy on loopback that strikes when a job has got exactly so far."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Point:
    """The `count`th `marker` that passes."""

    # Within a `request` or an `answer`; or `receipt`, as the server answers such a request.
    place: str
    marker: bytes
    count: int = 1


class Link:
    """Passes bytes to and from `port` on loopback."""

    def __init__(self, port):
        self.target, self.listener = ("127.0.0.1", port), socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.lock, self.point, self.action, self.error = threading.Lock(), None, None, None

    def __enter__(self):
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def arm(self, point, action, cuts):
        """At `point` all traffic waits for `action`. Then that connection is cut, or goes on."""
        self.point, self.action, self.cuts = point, action, cuts
        self.left, self.marked = point.count, None

    def check_struck(self):
        with self.lock:
            if self.error:
                raise self.error
            assert not self.action, f"the job did not get to {self.point}"

    def accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.carry, args=[client], daemon=True).start()

    def carry(self, client):
        with client, socket.create_connection(self.target) as server:
            answers = threading.Thread(target=self.pump, args=[server, client, server], daemon=True)
            answers.start()
            self.pump(client, server, server)
            answers.join()

    def pump(self, source, sink, server):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                with self.lock:
                    at = self.find(data, source is server, server) if self.action else None
                    if at is not None:
                        self.strike()
                if at is not None and self.cuts:
                    sink.sendall(data[:at])
                    break
                sink.sendall(data)
        for end in source, sink:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def find(self, data, is_answer, connection):
        """Where in `data` the point is, if it is there."""
        if self.marked:
            return 0 if is_answer and connection is self.marked else None
        if is_answer != (self.point.place == "answer"):
            return None
        at = -1
        while self.left and (at := data.find(self.point.marker, at + 1)) >= 0:
            self.left -= 1
        if self.left:
            return None
        if self.point.place == "receipt":
            self.marked = connection
            return None
        return at

    def strike(self):
        action, self.action = self.action, None
        try:
            action()
        except BaseException as error:
            self.error = error
