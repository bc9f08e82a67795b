"""A secured listener in front of a Kafka broker that has none: it ends TLS, checks a SASL login, and relays the rest.

Usage: front.py UPSTREAM FOLDER plain|tls|mutual-tls MECHANISM|none PASSWORD
It makes its certificates in FOLDER, prints its port and that of its token endpoint, and runs until its input closes.
"""

import base64
import hashlib
import hmac
import json
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Generator
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

UPSTREAM, FOLDER, TRANSPORT, MECHANISM, PASSWORD = sys.argv[1:]
HOST, PORT = UPSTREAM.rsplit(":", 1)
USER = "me"
API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE = 18, 17, 36
UNSUPPORTED_MECHANISM, AUTHENTICATION_FAILED = 33, 58
expiries: dict[str, float] = {"from-a-file": float("inf")}

# A login yields its replies, is sent the client's messages, and returns its last reply, or None to refuse.
Login = Generator[bytes, bytes, bytes | None]


def plain() -> Login:
    message = yield b""
    return b"" if message.decode().split("\0")[1:] == [USER, PASSWORD] else None


def scram() -> Login:
    digest = "sha" + MECHANISM[-3:]
    first = (yield b"").decode().split(",", 2)[2]
    user, nonce = (field[2:] for field in first.split(","))
    challenge = f"r={nonce}server,s={base64.b64encode(b'salt').decode()},i=4096"
    final, proof = (yield challenge.encode()).decode().rsplit(",p=", 1)
    transcript = f"{first},{challenge},{final}".encode()
    salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), b"salt", 4096)
    key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), transcript, digest)
    if user != USER or base64.b64decode(proof) != bytes(a ^ b for a, b in zip(key, signature)):
        return None
    return b"v=" + base64.b64encode(hmac.digest(hmac.digest(salted, b"Server Key", digest), transcript, digest))


def bearer() -> Login:
    token = (yield b"").decode().split("auth=Bearer ")[1].split("\x01")[0]
    return b"" if time.time() < expiries.get(token, 0) or is_signed_for_msk(token) else None


def is_signed_for_msk(token: str) -> bool:
    """Works the signature out anew, for eu-west-1 and the tests' secret key."""
    if not token.startswith("aHR0cHM6"):
        return False
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = dict(parse_qsl(url.query))
    given, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    scope = [query["X-Amz-Date"][:8], "eu-west-1", "kafka-cluster", "aws4_request"]
    canonical = urlencode(sorted(query.items()), quote_via=quote)
    request = f"GET\n/\n{canonical}\nhost:kafka.eu-west-1.amazonaws.com\n\nhost\n{hashlib.sha256().hexdigest()}"
    text = ["AWS4-HMAC-SHA256", query["X-Amz-Date"], "/".join(scope), hashlib.sha256(request.encode()).hexdigest()]
    key = b"AWS4test"
    for part in [*scope, "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == given and query["Action"] == "kafka-cluster:Connect"


def receive(link: socket.socket) -> bytes:
    def exactly(count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := link.recv(count - len(data))):
                raise ConnectionError
            data += more
        return data

    return exactly(int.from_bytes(exactly(4), "big"))


def send(link: socket.socket, frame: bytes) -> None:
    link.sendall(struct.pack(">i", len(frame)) + frame)


def offer_sasl(reply: bytes, version: int) -> bytes:
    """Puts the two SASL requests in an ApiVersions reply, at the versions that are spoken here."""
    start, size = (7, 7) if version >= 3 else (10, 6)
    count = reply[start - 1] - (version >= 3)
    entries = [reply[at : at + size] for at in range(start, start + count * size, size)]
    ours = {SASL_HANDSHAKE: 1, SASL_AUTHENTICATE: 0}
    entries = [entry for entry in entries if entry[1] not in ours]
    entries += [struct.pack(">hhh", key, 0, newest).ljust(size, b"\0") for key, newest in ours.items()]
    return reply[: start - 1] + bytes([len(entries) + (version >= 3)]) + b"".join(entries) + reply[start + count * size :]


class Relay(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        client = self.request
        try:
            if TRANSPORT != "plain":
                client = tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
                client.do_handshake()
            with socket.create_connection((HOST, int(PORT))) as broker:
                self.relay(client, broker)
        except OSError:
            # Closing at once would reset the connection before the client has read a TLS alert.
            time.sleep(0.3)

    def relay(self, client: socket.socket, broker: socket.socket) -> None:
        login = {"PLAIN": plain, "OAUTHBEARER": bearer}.get(MECHANISM, scram)()
        next(login)
        is_in = MECHANISM == "none"
        while True:
            request = receive(client)
            key, version, _, name_length = struct.unpack_from(">hhih", request)
            head, body = request[4:8], request[10 + name_length :]
            if key == SASL_HANDSHAKE:
                error = 0 if body[2:].decode() == MECHANISM else UNSUPPORTED_MECHANISM
                send(client, head + struct.pack(">hih", error, 1, len(MECHANISM)) + MECHANISM.encode())
            elif key == SASL_AUTHENTICATE:
                try:
                    answer = login.send(body[4:])
                except StopIteration as end:
                    answer, is_in = end.value, end.value is not None
                error = AUTHENTICATION_FAILED if answer is None else 0
                send(client, head + struct.pack(">hhi", error, -1, len(answer or b"")) + (answer or b""))
            elif is_in or key == API_VERSIONS:
                send(broker, request)
                reply = receive(broker)
                if key == API_VERSIONS and reply[4:6] == b"\0\0":
                    reply = offer_sasl(reply, version)
                theirs, ours = (HOST.encode() + struct.pack(">i", port) for port in (int(PORT), front.server_address[1]))
                send(client, reply.replace(theirs, ours))
            else:
                return


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        wanted = {"grant_type": "client_credentials", "scope": "kafka a&b"}
        self.send_response(200 if (self.headers["Authorization"], form) == (login, wanted) else 401)
        self.end_headers()
        token = f"token-{len(expiries)}"
        expiries[token] = time.time() + 4
        self.wfile.write(json.dumps({"access_token": token, "expires_in": 4}).encode())

    def log_message(self, *_: object) -> None:
        pass


def make_certificate(name: str) -> None:
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    files = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    subprocess.run(f"{command} {files}".split(), check=True, capture_output=True)


os.chdir(FOLDER)
if TRANSPORT != "plain":
    make_certificate("broker")
    make_certificate("client")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("broker.pem", "broker.key")
    tls.load_verify_locations("client.pem")
    tls.verify_mode = ssl.CERT_REQUIRED if TRANSPORT == "mutual-tls" else ssl.CERT_NONE
socketserver.ThreadingTCPServer.daemon_threads = True
front = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
tokens = HTTPServer(("127.0.0.1", 0), TokenEndpoint)
for server in (front, tokens):
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(front.server_address[1], tokens.server_address[1], flush=True)
sys.stdin.read()
