import json
import os
import re
import signal
import socket
import subprocess
import sys

import milliner
from tests.support.commands import fail
from tests.support.forks import threads_at_forks, watching_forks
from tests.support.needs import program
from tests.support.pictures import drawn


def test_with_no_network_the_demo_says_so_and_its_curl_line_works(tmp_path):
    program("curl")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    offline |= watching_forks(tmp_path)
    command = [sys.executable, "-m", "milliner", "demo", "--port", "0", "--json"]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=tmp_path, env=offline, stdout=subprocess.PIPE, stderr=log
        ) as demo,
    ):
        try:
            tries = json.loads(demo.stdout.readline())
            reply = subprocess.run(tries["curl"], shell=True, capture_output=True, check=True)
            digit = milliner.Client(tries["url"]).predict("digits", drawn(7))
        finally:
            demo.send_signal(signal.SIGINT)
    answer = json.loads(reply.stdout)
    assert answer["predictions"] == ["Gentoo"]
    assert answer["warnings"] == []
    assert digit.predictions == ["7"]
    said = (tmp_path / "log").read_text()
    assert "Going on without speech" in said
    assert threads_at_forks(said) == {1}
    assert "ALERT: 'species' has drifted" in said
    before, after = re.search(r"goes live.\s.* was (\d+) g and is now (\d+) g", said).groups()
    assert int(after) < int(before)


def test_a_taken_port_is_refused_before_any_training(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = fail("demo", "--port", taken.getsockname()[1], "--store", tmp_path)
    assert "already in use" in message
    assert list(tmp_path.iterdir()) == []
