"""Downloads, from a server on this machine."""

import errno
import hashlib
import http.server
import os
import socket
import threading

import huggingface_hub.constants
import pytest

import zoo
from zoo.progress import shown
from zoo_plugins.backbones.loading import downloads

CONTENT = b"weights" * 1000
DIGEST = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(monkeypatch, move_hub):
    """Serves CONTENT at every path that ends in `.bin`, and stands in for the Hub."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            served.requests.append(self.path)
            found = self.path.endswith(".bin") and not served.refusal
            code, reason = served.refusal or (404, "EntryNotFound")
            self.send_response(200 if found else code)
            self.send_header("Content-Length", len(CONTENT) if found else 0)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header(*(("ETag", DIGEST) if found else ("X-Error-Code", reason)))
            self.end_headers()
            return found

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(CONTENT[:10] if "short" in self.path else CONTENT)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.url = [], f"http://127.0.0.1:{served.server_port}"
        served.refusal = None
        monkeypatch.setattr("time.sleep", lambda _seconds: None)
        move_hub(served.url)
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
def test_a_failed_download_says_why_and_leaves_nothing(server, tmp_path, name, checksum, reason):
    with pytest.raises(zoo.ZooError, match=f"could not be downloaded in 4 tries.*{reason}.*`weights` option"):
        downloads.from_url(f"{server.url}/{name}", checksum)
    assert list((tmp_path / "torch/hub/checkpoints").iterdir()) == []


def failure(server, source):
    with pytest.raises(zoo.ZooError, match="`weights` option") as caught:
        downloads.from_hub("a/b") if source == "hub" else downloads.from_url(f"{server.url}/a.bin")
    return str(caught.value)


@pytest.mark.parametrize(
    ("source", "refusal", "cause", "cure"),
    [
        ("hub", (401, "GatedRepo"), "is gated", "Accept its terms"),
        ("hub", (403, "GatedRepo"), "is gated", "hf auth login"),
        ("hub", (404, "RepoNotFound"), "does not exist", "Check its name"),
        ("hub", (404, "EntryNotFound"), "no weights file", "Choose another"),
        ("hub", (401, ""), "refused your token", "Get a new one"),
        ("hub", (403, ""), "403 (Forbidden)", "Ask for access"),
        ("hub", (503, ""), "503", "try again later"),
        ("url", (403, ""), "403 (Forbidden)", "Ask for access"),
        ("url", (404, ""), "404", "choose another"),
        ("url", (429, ""), "Too Many Requests", "try again later"),
    ],
)
def test_a_refusal_gives_its_cause_and_cure(server, source, refusal, cause, cure):
    server.refusal = refusal
    message = failure(server, source)
    assert cause in message and cure in message and "connection" not in message


def test_offline_mode_is_named(monkeypatch, capfd):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(
        zoo.ZooError, match=r"timm/resnet18\.tv_in1k: offline mode is on.*Unset HF_HUB_OFFLINE"
    ):
        zoo.backbone("resnet18")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("source", "variable"), [("hub", "HF_HOME"), ("url", "TORCH_HOME")])
@pytest.mark.parametrize(
    ("number", "cause"), [(errno.ENOSPC, "no room"), (errno.EROFS, "Read-only"), (errno.EACCES, "Permission")]
)
def test_a_full_or_read_only_disk_is_named(server, tmp_path, monkeypatch, source, variable, number, cause):
    def refuse(path, *_args, **_kwargs):
        raise OSError(number, os.strerror(number), str(path))

    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(os, "mkdir", refuse)
        message = failure(server, source)
    assert (
        cause in message and variable in message and str(tmp_path) in message and "connection" not in message
    )


@pytest.mark.parametrize("source", ["hub", "url"])
def test_only_a_failed_connection_is_blamed_on_the_connection(server, monkeypatch, source):
    def refuse(*_args):
        raise PermissionError(errno.EACCES, "A firewall forbids it")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    assert "Check the connection" in failure(server, source)
