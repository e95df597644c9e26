"""Each private name of PyTorch and Pillow still does what zoograft relies on."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from torch import nn

from zoo import private_api
from zoo.data.pictures.formats import open_picture

ROOT = Path(__file__).parents[1]


def test_no_other_module_uses_a_private_name_of_torch():
    private = re.compile(
        r"\b(torch|nn)(\.\w+)*\._[a-zA-Z]|\._(modules|parameters|buffers|metadata)\b|unittest"
    )
    sources = [file for top in ("zoo", "plugins", "cli") for file in (ROOT / top).rglob("*.py")]
    code = {file.name: re.sub(r'"[^"\n]*"', "", file.read_text("utf-8")) for file in sources}
    assert [name for name, text in code.items() if private.search(text)] == ["private_api.py"]


@pytest.mark.parametrize("avx512_bf16", [False, True])
def test_an_x86_processor_needs_all_the_bfloat16_instructions(monkeypatch, avx512_bf16):
    assert private_api.cpu_has_bfloat16() in (False, True)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True, raising=False)
    for name, value in (("avx2", True), ("avx512_bf16", avx512_bf16)):
        monkeypatch.setattr(torch.cpu, f"_is_{name}_supported", lambda value=value: value)
    assert private_api.cpu_has_bfloat16() == avx512_bf16


@pytest.mark.filterwarnings("ignore")
def test_a_failed_trace_prints_only_outside_the_block(capfd):
    class Unknown(nn.Module):
        def forward(self, values):
            return values.lgamma()

    def printed():
        with pytest.raises(RuntimeError):
            torch.onnx.export(Unknown(), (torch.ones(1),), io.BytesIO(), dynamo=False)
        return capfd.readouterr().out

    with private_api.no_onnx_log():
        assert not printed()
    assert "lgamma" in printed()


def test_the_bases_cover_their_layers():
    convolutions, norms = private_api.layer_bases()
    assert issubclass(nn.ConvTranspose3d, convolutions)
    assert issubclass(nn.InstanceNorm1d, norms)


def test_members_take_any_name_and_can_stay_out_of_the_state():
    module = nn.Module()
    members = private_api.members(module)
    members["modules"]["train"], members["parameters"]["eval"] = (
        nn.Linear(1, 1, False),
        nn.Parameter(torch.ones(1)),
    )
    members["buffers"].update(kept=torch.ones(1), constant=torch.ones(1))
    private_api.exclude_from_state(module, "constant")
    assert set(module.state_dict()) == {"train.weight", "eval", "kept"}


def test_forward_hooks_are_found():
    module, before, after = nn.ReLU(), lambda *_: None, lambda *_: None
    module.register_forward_pre_hook(before)
    with nn.modules.module.register_module_forward_hook(after):
        assert private_api.forward_hooks(module) == [[before], [after]]


def test_a_state_gets_the_top_modules_version():
    class Versioned(nn.Sequential):
        _version = 7

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.loaded = metadata.get("version")

    module = Versioned(nn.BatchNorm1d(1))
    state = {key: value for key, value in module.state_dict().items() if "tracked" not in key}
    module.load_state_dict(private_api.with_version_of(module, state))
    assert module.loaded == 7


def encoded(kind):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(file, kind)
    return file.getvalue()


def test_pillows_global_settings_change_nothing(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    private_api.load_pixels(picture := open_picture(io.BytesIO(encoded("tiff"))))
    assert np.asarray(picture).std() > 50
    with pytest.raises(OSError, match="truncated"):
        private_api.load_pixels(open_picture(io.BytesIO(encoded("jpeg")[:-500])))


def test_pillows_limit_still_guards_the_rest_of_the_program(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with private_api.no_pixel_limit(), ThreadPoolExecutor() as other:
        assert Image.open(io.BytesIO(encoded("jpeg"))).size == (64, 64)
        refusal = other.submit(Image.open, io.BytesIO(encoded("jpeg"))).exception()
    assert isinstance(refusal, Image.DecompressionBombError)
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(encoded("jpeg")))


def test_a_png_file_shows_its_depth():
    files = imagecodecs.png_encode(np.zeros((2, 2, 3), np.uint16)), encoded("png"), encoded("jpeg")
    assert [private_api.png_layout(open_picture(io.BytesIO(file))) for file in files] == [
        "RGB;16B",
        "RGB",
        "",
    ]
