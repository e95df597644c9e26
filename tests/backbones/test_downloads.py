"""Downloads, from a server on this machine."""

import hashlib
import http.server
import threading

import huggingface_hub.constants
import pytest

import zoo
from zoo.progress import shown
from zoo_plugins.backbones import downloads

CONTENT = b"weights" * 1000
DIGEST = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """Serves CONTENT at every path that ends in `.bin`, and stands in for the Hub."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            served.requests.append(self.path)
            found = self.path.endswith(".bin")
            self.send_response(200 if found else 404)
            self.send_header("Content-Length", len(CONTENT) if found else 0)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header(*(("ETag", DIGEST) if found else ("X-Error-Code", "EntryNotFound")))
            self.end_headers()
            return found

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(CONTENT[:10] if "short" in self.path else CONTENT)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.url = [], f"http://127.0.0.1:{served.server_port}"
        template = served.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", served.url)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


@pytest.mark.parametrize("source", ["hub", "url"])
def test_a_download_is_quiet_and_happens_once(server, capfd, source):
    def fetch():
        return (
            downloads.from_hub("a/b")
            if source == "hub"
            else downloads.from_url(f"{server.url}/a.bin", DIGEST[:8])
        )

    assert fetch().read_bytes() == CONTENT
    server.requests.clear()
    assert fetch().read_bytes() == CONTENT
    assert server.requests == []
    assert capfd.readouterr() == ("", "")


def test_a_download_is_announced_when_progress_is_shown(server, capfd):
    with shown():
        downloads.from_hub("a/b")
    assert "Downloading weights" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "checksum", "reason"),
    [("absent.pth", "", "404"), ("short.bin", "", "cut off"), ("a.bin", "00000000", "checksum")],
)
def test_a_failed_download_says_why_and_leaves_nothing(server, tmp_path, monkeypatch, name, checksum, reason):
    monkeypatch.setattr("pooch.core.time.sleep", lambda _seconds: None)
    with pytest.raises(zoo.ZooError, match=f"could not be downloaded in 4 tries.*{reason}.*`weights` option"):
        downloads.from_url(f"{server.url}/{name}", checksum)
    assert list((tmp_path / "torch/hub/checkpoints").iterdir()) == []


def test_an_unreachable_hub_gets_one_error(monkeypatch, capfd):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(zoo.ZooError, match=r"Could not download weights from .*timm/resnet18\.tv_in1k"):
        zoo.backbone("resnet18")
    assert capfd.readouterr() == ("", "")
