"""Runs in the guest: an SMTP server that insists on TLS and a login, and a webhook.

Each message becomes a line of JSON in /run/post/received.
"""

import email.policy
import json
import ssl
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


def keep(**fields):
    with open("/run/post/received", "a") as file:
        print(json.dumps(fields), file=file)


class Mailbox:
    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        keep(to=envelope.rcpt_tos[0], subject=mail["Subject"], body=mail.get_content())
        return "250 OK"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        keep(to="webhook", subject=sent["title"], body=sent["message"])
        self.send_response(200)
        self.end_headers()


def check_login(server, session, envelope, mechanism, given):
    is_right = (given.login, given.password) == (b"me@example.org", b"open sesame")
    return AuthResult(success=is_right, handled=False)


if __name__ == "__main__":
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("/run/post/cert", "/run/post/key")
    secure = {"tls_context": tls, "require_starttls": True, "auth_required": True}
    for port, options in [
        (587, secure | {"authenticator": check_login}),
        (465, {"ssl_context": tls}),
        (25, {}),
    ]:
        Controller(Mailbox(), hostname="127.0.0.1", port=port, ready_timeout=60, **options).start()
    HTTPServer(("127.0.0.1", 8080), Webhook).serve_forever()
