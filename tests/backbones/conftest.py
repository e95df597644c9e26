import socket

import huggingface_hub.constants
import pytest


@pytest.fixture(autouse=True)
def empty_weight_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Fail a test that tries any address but this machine's."""
    resolve = socket.getaddrinfo

    def local_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            pytest.fail(f"A network call to {host}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def publish(tmp_path):
    """Put a module's weights in the Hub's cache, as a download would."""
    from safetensors.torch import save_file

    def publish(name, module):
        folder = tmp_path / "hub" / f"models--timm--{name}"
        (folder / "refs").mkdir(parents=True)
        (folder / "refs/main").write_text("0" * 40)
        (folder / "snapshots" / ("0" * 40)).mkdir(parents=True)
        save_file(module.state_dict(), folder / "snapshots" / ("0" * 40) / "model.safetensors")

    return publish
