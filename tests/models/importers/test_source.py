"""Which commit of a model is taken, against a small hub of our own and the hub's real client."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from milliner_models.errors import InvalidInput, NotFound
from milliner_models.importers import source
from milliner_models.importers.source import PINNED_REVISIONS, ModelSource, Unreachable

OLD, NEW = "1" * 40, "2" * 40
DEFAULT = "timm/resnet18.a1_in1k"


class Hub(BaseHTTPRequestHandler):
    """Each commit has `config.json` and `weights`, which hold the commit's own name."""

    def do_HEAD(self):
        self.server.requests += 1
        *_, revision, file = self.path.split("/")
        commit = self.server.refs.get(revision, revision)
        known = commit in (OLD, NEW, PINNED_REVISIONS[DEFAULT])
        found = known and file in ("config.json", "weights")
        self.send_response(200 if found else 404)
        if known:
            self.send_header("X-Repo-Commit", commit)
        if not found:
            self.send_header("X-Error-Code", "EntryNotFound" if known else "RevisionNotFound")
        self.send_header("ETag", hashlib.sha256(f"{commit}{file}".encode()).hexdigest())
        self.send_header("Content-Length", str(len(commit)))
        self.end_headers()
        return commit

    def do_GET(self):
        self.wfile.write(self.do_HEAD().encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.refs, server.requests = {"main": OLD, "v2": NEW}, 0
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
    source._commit_of.cache_clear()


def unplug(hub):
    hub.shutdown()
    hub.server_close()


@pytest.mark.parametrize(
    ("location", "commit"),
    [
        (DEFAULT, PINNED_REVISIONS[DEFAULT]),
        (f"{DEFAULT}@main", OLD),
        ("any/model", OLD),
        ("any/model@v2", NEW),
        (f"any/model@{NEW}", NEW),
    ],
)
def test_the_commit_that_is_read_is_the_one_recorded(hub, location, commit):
    model = ModelSource(f"hf:{location}")
    assert model.path("weights").read_text() == commit
    assert model.origin == {"source": f"hf:{location.partition('@')[0]}", "revision": commit}


def test_a_push_during_a_run_changes_nothing(hub):
    ModelSource("hf:any/model").path("config.json")
    hub.refs["main"] = NEW
    assert ModelSource("hf:any/model").path("weights").read_text() == OLD


def test_the_hub_is_asked_only_once_about_a_pinned_file(hub):
    model, requests = ModelSource(f"hf:{DEFAULT}"), []
    for _ in range(2):
        model.path("weights")
        with pytest.raises(NotFound, match="no other for"):
            model.path("other")
        requests.append(hub.requests)
    assert requests[0] == requests[1]


def test_with_no_network_the_cache_answers_or_nothing_does(hub):
    ModelSource("hf:any/model").path("weights")
    source._commit_of.cache_clear()
    unplug(hub)
    assert ModelSource("hf:any/model").path("weights").read_text() == OLD
    with pytest.raises(Unreachable, match="Check the network"):
        ModelSource(f"hf:{DEFAULT}").path("weights")


def test_a_hub_that_never_answers_is_given_up_on(hub, monkeypatch):
    monkeypatch.setattr(source, "_ANSWER_SECONDS", 0.1)
    hub.shutdown()
    with pytest.raises(Unreachable, match="TimeoutError"):
        ModelSource(f"hf:{DEFAULT}").path("weights")


def test_a_wrong_name_or_revision_is_named(hub):
    with pytest.raises(NotFound, match="any/model at v3"):
        ModelSource("hf:any/model@v3").path("weights")
    with pytest.raises(InvalidInput, match="not a repository name"):
        ModelSource("hf:a/b/c").path("weights")


def test_a_folder_has_no_revision(tmp_path):
    assert ModelSource(tmp_path / "a@b").origin == {"source": "a@b"}
