"""A real S3-compatible server, SeaweedFS, on loopback."""

import contextlib
import subprocess

import requests

from tests.support.needs import program
from tests.support.ports import eventually, free_port

BUCKET = "models"


def monthly_dollars(requests, seconds):
    """What Amazon would charge for these request lines, at this rate for 31 days."""
    reads = sum(line.startswith("GET") and "list-type=" not in line for line in requests)
    return (0.0004 * reads + 0.005 * (len(requests) - reads)) / 1000 * 31 * 86_400 / seconds


class S3Server:
    def __init__(self, folder):
        self._folder = folder
        self._weed = program("weed")
        self._ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.port = self._ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        # With no key in the environment, the S3 library would look for a cloud's metadata service.
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_REGION": "us-east-1",
        }

    def __enter__(self):
        options = {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "master.raftHashicorp": "true",
            "s3.port.iceberg": 0,
            "volume.max": 50,
            **self._ports,
        }
        with (self._folder / "weed.log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._weed, "server", "-s3", *(f"-{k}={v}" for k, v in options.items())],
                cwd=self._folder,
                env={"HOME": str(self._folder), **self.environment},
                stdout=log,
                stderr=log,
            )
        try:
            eventually(self._takes_writes)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _takes_writes(self):
        assert self._process.poll() is None, (self._folder / "weed.log").read_text()[-2000:]
        filer = f"http://127.0.0.1:{self._ports['filer.port']}"
        with contextlib.suppress(requests.RequestException):
            # A folder under /buckets is a bucket. Once up, the S3 port refuses an unsigned call.
            made = requests.put(f"{filer}/buckets/{BUCKET}/ready", b"ready", timeout=5).ok
            return made and requests.get(self.endpoint, timeout=5).status_code < 500
        return False
