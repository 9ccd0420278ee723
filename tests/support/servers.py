"""Loopback servers: one for HTTP ranges, which can be told to misbehave, and moto's S3."""

import contextlib
import email.utils
import http.server
import logging
import pathlib
import re
import socket
import ssl
import struct
import threading
import time
import urllib.parse
from dataclasses import dataclass, field

_used_ports = set()


@dataclass
class Request:
    """One request, and the reply that will be sent unless a `tamper` function changes it."""

    path: str
    query: str
    headers: dict  # with names in lower case
    status: int = 404
    reply_headers: dict = field(default_factory=dict)
    file: pathlib.Path | None = None
    start: int = 0
    stop: int = 0
    #: Sent in place of the file's bytes.
    body: bytes | None = None
    #: Reset the connection after this many bytes of the body; -1 resets before the reply.
    reset_after: int | None = None
    #: Go silent after this many bytes of the body; -1 never replies.
    stall_after: int | None = None
    #: How many requests were in flight when it arrived, itself included.
    crowd: int = 1

    def send_part(self, start, stop, size=None):
        self.status, self.start, self.stop = 206, start, stop
        total = size or self.file.stat().st_size
        self.reply_headers["Content-Range"] = f"bytes {start}-{stop - 1}/{total}"

    def send_whole(self):
        self.status, self.start, self.stop = 200, 0, self.file.stat().st_size
        self.reply_headers.pop("Content-Range", None)

    def send_body(self, body):
        self.status, self.start, self.stop, self.reply_headers, self.body = 200, 0, len(body), {}, body

    def send_status(self, status, **headers):
        self.status, self.start, self.stop, self.reply_headers = status, 0, 0, headers


class RangeServer(http.server.ThreadingHTTPServer):
    """Serves a folder at `url` inside a `with` block.

    `delay` seconds are added to each request. `tamper(request)` may change each reply.
    `validators` names the headers that tell a file's version, and `preconditions` says whether
    `If-Match` and `If-Unmodified-Since` are obeyed. With `tls`, an `ssl.SSLContext`, it speaks HTTPS.
    """

    request_queue_size = 1024

    def __init__(self, folder, delay=0.0, tamper=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        # gribzarr remembers how a host has behaved, so no two servers of a process may share a port.
        while self.server_port in _used_ports:
            self.socket.close()
            super().__init__(("127.0.0.1", 0), _Handler)
        _used_ports.add(self.server_port)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.folder, self.delay, self.tamper = pathlib.Path(folder), delay, tamper
        self.validators, self.preconditions = ("ETag", "Last-Modified"), True
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.in_flight = self.open_connections = 0
        self.reset_counters()

    def reset_counters(self):
        self.requests, self.bytes_sent, self.connections, self.most_in_flight = [], 0, 0, 0

    def requests_for(self, ending):
        return [request for request in self.requests if request.path.endswith(ending)]

    def as_s3(self, **options):
        """`storage_options` by which each folder is a bucket that cannot be listed."""
        return {"endpoint_url": self.url, "key": "dummy-key", "secret": "dummy-secret", **options}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def plan(self, request):
        """Fills in the reply of a server that follows RFC 9110."""
        file = self.folder / request.path.lstrip("/")
        if ".." in file.parts or not file.is_file():
            return
        stat = file.stat()
        tag = f'"{stat.st_mtime_ns:x}-{stat.st_size:x}"'
        date = email.utils.formatdate(stat.st_mtime, usegmt=True)
        versions = {"ETag": tag, "Last-Modified": date}
        request.file = file
        request.reply_headers = {name: versions[name] for name in self.validators}
        since = email.utils.parsedate_to_datetime(request.headers.get("if-unmodified-since", date))
        has_changed = request.headers.get("if-match", tag) != tag or int(stat.st_mtime) > since.timestamp()
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("range", ""))
        if self.preconditions and has_changed:
            request.send_status(412)
        elif not wanted:
            request.send_whole()
        elif not wanted[1]:
            request.send_part(max(stat.st_size - int(wanted[2]), 0), stat.st_size)
        elif int(wanted[1]) >= stat.st_size:
            request.send_status(416, **{"Content-Range": f"bytes */{stat.st_size}"})
        else:
            request.send_part(int(wanted[1]), min(int(wanted[2] or stat.st_size) + 1, stat.st_size))


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with self.server.lock:
            self.server.connections += 1
            self.server.open_connections += 1
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()
        with self.server.lock:
            self.server.open_connections -= 1

    def do_GET(self):
        server = self.server
        path, _, query = self.path.removeprefix(server.url).partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        # A form in the body counts as part of the query.
        query += self.rfile.read(int(headers.get("content-length", 0))).decode(errors="replace")
        request = Request(urllib.parse.unquote(path), query, headers)
        with server.lock:
            server.requests.append(request)
            server.in_flight += 1
            request.crowd = server.in_flight
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.delay)
        with server.lock:
            server.in_flight -= 1
            server.plan(request)
            if server.tamper:
                server.tamper(request)
        self.reply(request)

    def do_HEAD(self):
        self.do_GET()

    def do_PUT(self):
        self.do_GET()

    def do_POST(self):
        self.do_GET()

    def reply(self, request):
        length = request.stop - request.start
        cut = request.stall_after if request.reset_after is None else request.reset_after
        count = 0 if self.command == "HEAD" else length if cut is None else min(cut, length)
        with self.server.lock:
            self.server.bytes_sent += max(count, 0)
        if count >= 0:
            self.send_response(request.status)
            for name, value in {"Content-Length": length, **request.reply_headers}.items():
                self.send_header(name, value)
            self.end_headers()
        if count > 0 and request.body:
            self.wfile.write(request.body)
        elif count > 0:
            with request.file.open("rb") as file:
                self.connection.sendfile(file, request.start, count)
        if request.stall_after is not None:
            self.server.closing.wait()
        if cut is not None:
            self.close_connection = True
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()


@contextlib.contextmanager
def s3_server():
    """Starts moto's S3, and gives a boto3 client and the `storage_options` that reach it."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        options = {
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "aws_access_key_id": "dummy-key",
            "aws_secret_access_key": "dummy-secret",
            "region_name": "us-east-1",
        }
        yield boto3.client("s3", **options), options
    finally:
        server.stop()
