"""The services of docker-compose.yml as plain processes on loopback.

Commands and environments come from that file and from the Dockerfile. What an engine would supply
is replaced: paths become folders, each replica gets a loopback address, and a small DNS server
stands in for Docker's.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import socketserver
import string
import struct
import subprocess
import threading
from http.server import HTTPServer

import requests

from tests.support.installing import install
from tests.support.needs import ROOT, program, unavailable
from tests.support.ports import eventually, free_port

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
NOBODY = 65534
# The image's own 20-envsubst-on-templates.sh fills in the template.
_NGINX_HOOK = re.compile(r"/docker-entrypoint\.d/1\d-.*\.envsh")


def compose_services(**variables):
    command = [program("docker-compose"), "--profile", "*", "config", "--format", "json"]
    config = subprocess.run(command, cwd=ROOT, env=variables, check=True, capture_output=True)
    return json.loads(config.stdout)["services"]


def last_instruction(pattern):
    return re.findall(rf"^{pattern} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def as_nobody(command):
    """Root becomes nobody, who may still read the interpreter wherever root keeps it."""
    if os.geteuid() != 0:
        return command
    user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    may_read = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return [program("setpriv"), *user, *may_read, *command]


def writable(folder):
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)
    return folder


def build_image(folder, *kinds):
    """What the Dockerfile leaves in /opt/milliner, with the kernels of these kinds of model."""
    install(folder)
    *files, _ = re.search(r"^COPY (deploy/.*)", DOCKERFILE, re.MULTILINE)[1].split()
    for file in files:
        shutil.copy(ROOT / file, folder)
    path = f"{folder / 'bin'}:{os.environ['PATH']}"
    compile_kernels = ["sh", folder / "entrypoint.sh", "compile-kernels", *kinds]
    subprocess.run(compile_kernels, env=os.environ | {"PATH": path}, cwd=folder, check=True)
    return folder


class _Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        addresses = list(self.server.addresses)
        header = query[:2] + struct.pack(">5H", 0x8180, 1, len(addresses), 0, 0)
        record = struct.pack(">3HIH", 0xC00C, 1, 1, 600, 4)
        answers = b"".join(record + socket.inet_aton(address) for address in addresses)
        connection.sendto(header + query[12:] + answers, self.client_address)


class System(contextlib.ExitStack):
    def __init__(self, image, folder, **variables):
        super().__init__()
        self.image, self.folder, self.services = image, folder, compose_services(**variables)
        self.replicas, self._port, self._started = {}, free_port(), 0
        for volume in ("store", "journal", "keys/app", "keys/metrics", "data"):
            writable(folder / volume)
        self._dns = self.enter_context(socketserver.UDPServer(("127.0.0.1", 0), _Names))
        self._dns.addresses = self.replicas
        threading.Thread(target=self._dns.serve_forever, daemon=True).start()
        self.callback(self._dns.shutdown)

    def key(self, kind="app"):
        return (self.folder / "keys" / kind / "key").read_text().strip()

    def logs(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("*/log")))

    def run(self, service, *command):
        """As `docker compose run`. Returns the exit status and the output."""
        process = self._start_milliner(service, command or self.services[service]["command"])
        return process.wait(), process.log.read_text()

    def start_replica(self, address):
        listen = {"MILLINER_HOST": address, "MILLINER_PORT": str(self._port)}
        process = self._start_milliner("server", self.services["server"]["command"], **listen)
        self.replicas[address] = process
        eventually(lambda: process.poll() or '"event":"ready"' in process.log.read_text(), 300)
        assert process.poll() is None, process.log.read_text()
        return f"http://{address}:{self._port}"

    def start_stand_in(self, address, handler):
        """An HTTP server in a replica's place, to see what nginx passes on."""
        self.replicas[address] = server = HTTPServer((address, self._port), handler)
        self.enter_context(server)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.callback(server.shutdown)

    def stop_replica(self, address, how=signal.SIGTERM):
        process = self.replicas[address]
        # Killing a container kills all that is in it; stopping it signals the first process.
        (os.killpg if how == signal.SIGKILL else os.kill)(process.pid, how)
        process.wait()
        del self.replicas[address]

    def is_healthy(self, address):
        command = json.loads(last_instruction("HEALTHCHECK .* CMD"))
        command[-1] = command[-1].replace("127.0.0.1", address)
        environment = {"PATH": str(self.image / "bin"), "MILLINER_PORT": str(self._port)}
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0

    def start_nginx(self, service="nginx"):
        version = subprocess.run([program("nginx"), "-v"], capture_output=True, text=True).stderr
        if tuple(map(int, re.findall(r"\d+", version)[:3])) < (1, 27, 3):
            unavailable("needs nginx 1.27.3 or later")
        service, home, port = self.services[service], self._new_home(service), free_port()
        template = string.Template((ROOT / "deploy/nginx.conf.template").read_text())
        config = self._placed(template.safe_substitute(_nginx_environment(service)), home)
        for theirs, ours in {
            f"listen {service['ports'][0]['target']}": f"listen 127.0.0.1:{port}",
            "resolver 127.0.0.11": f"resolver 127.0.0.1:{self._dns.server_address[1]}",
            "server:8000": f"server:{self._port}",
        }.items():
            assert theirs in config
            config = config.replace(theirs, ours)
        (home / "nginx.conf").write_text(config)
        process = self._start([self._placed(part, home) for part in service["command"]], {}, home)

        def listens():
            assert process.poll() is None, process.log.read_text()
            with contextlib.suppress(requests.ConnectionError):
                return requests.get(f"http://127.0.0.1:{port}/v2/health/live").status_code != 502

        eventually(listens)
        return port

    def _start_milliner(self, service, arguments, **overrides):
        home = self._new_home(service)
        given = dict(pair.split("=", 1) for pair in shlex.split(last_instruction("ENV")))
        given |= {k: v for k, v in self.services[service]["environment"].items() if v is not None}
        environment = {key: self._placed(value, home) for key, value in given.items()}
        environment["PATH"] = environment["PATH"].replace("$PATH", os.environ["PATH"])
        command = [*json.loads(last_instruction("ENTRYPOINT")), *map(str, arguments)]
        command = [self._placed(part, home) for part in command]
        return self._start(command, environment | overrides, home)

    def _start(self, command, environment, home):
        (home / "log").touch()
        (home / "log").chmod(0o666)
        with (home / "log").open("a") as log:
            process = subprocess.Popen(
                as_nobody(command),
                env=os.environ | environment,
                cwd=self.folder / "data",
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        process.log = home / "log"
        self.callback(_kill, process)
        return process

    def _new_home(self, service):
        self._started += 1
        return writable(self.folder / f"{self._started}-{service}")

    def _placed(self, text, home):
        places = {"/opt/milliner": self.image, "/tmp": home}
        paths = r"(?<![\w/:])(/opt/milliner|/tmp|/store|/journal|/keys|/data|/certificates)\b"
        return re.sub(paths, lambda m: str(places.get(m[1], self.folder / m[1][1:])), text)


def _nginx_environment(service):
    """The nginx image first reads every executable .envsh in /docker-entrypoint.d."""
    hooks = [v["source"] for v in service["volumes"] if _NGINX_HOOK.fullmatch(v["target"])]
    script = 'for hook; do [ -x "$hook" ] && . "$hook"; done; env'
    variables = service["environment"] | {"PATH": os.environ["PATH"]}
    printed = subprocess.check_output(["sh", "-c", script, "sh", *hooks], env=variables, text=True)
    return dict(line.split("=", 1) for line in printed.splitlines())


def _kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
