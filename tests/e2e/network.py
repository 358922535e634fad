"""A daemon on loopback with TLS, and callers who come to it that way."""

import json
import os
import subprocess

from certificates import Authority, free_address
from programs import BIN, KEY, run

PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


class Site:
    """Holds KEY under the name k."""

    def __init__(self, start, folder, settings=""):
        self.folder = folder
        self.authority = Authority(folder)
        self.address = free_address()
        self.settings = folder / "sm4d.toml"
        self.settings.write_text(settings)
        flags = "--config", self.settings, *self.authority.listening(self.address)
        self.start = lambda: start(*flags)
        self.daemon = self.start()
        self.daemon.import_key("k", KEY)
        self.audit = self.daemon.state / "audit.jsonl"

    def caller(self, name, *grants, lifetime="1h"):
        """Each grant is operations, and perhaps a pattern after a space."""
        for grant in grants:
            self.daemon.ctl("grant", "add", name, *grant.split())
        file = self.folder / f"{len(list(self.folder.glob('*.token')))}.token"
        made = self.daemon.json("token", "create", name, "--lifetime", lifetime, "-o", file)
        return Caller(self, "--token-file", file, token=file.read_text().strip(), id=made["id"])

    def entries(self):
        return [json.loads(line) for line in self.audit.read_text().splitlines()]


class Caller:
    def __init__(self, site, *flags, token=None, id=None):
        self.site, self.flags, self.token, self.id = site, flags, token, id

    def command(self, *arguments):
        reach = "--server", self.site.address, "--ca-file", self.site.authority.file
        return [BIN / "sm4ctl", *reach, *self.flags, *arguments]

    def attempt(self, *arguments, **options):
        return run(*self.command(*arguments), **options)

    def ctl(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout

    def grpcurl(self, *arguments, data=b"", flags=()):
        flags = [*flags, "-cacert", self.site.authority.file, "-emit-defaults", "-expand-headers"]
        if self.token:
            flags += ["-H", "authorization: Bearer ${TOKEN}"]
        if data:
            flags += ["-d", "@"]
        environment = {**os.environ, "TOKEN": self.token or ""}
        return run("grpcurl", *flags, self.site.address, *arguments, data=data, env=environment)

    def try_call(self, method, message):
        return self.grpcurl(f"sm4d.v1.{method}", data=json.dumps(message).encode())

    def call(self, method, message):
        result = self.try_call(method, message)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)


def stalled_stream(stack, caller):
    """Has endless input, and a reader that stops after the first bytes."""
    command = caller.command("encrypt", "--key", "k", "/dev/zero")
    stream = stack.enter_context(subprocess.Popen(command, **PIPES))
    stack.callback(stream.kill)
    assert stream.stdout.read(4) == b"SM4D"
    return stream
