"""Past a stated limit comes a clear refusal, in a process whose memory and CPU time are capped."""

import struct
import subprocess
import sys
import zipfile
import zlib

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

CAPPED = """
import resource, sys, zoo
{imports}
taken = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmData")) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (taken + 500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120,) * 2)
try:
    {call}
except zoo.ZooError as error:
    print(error)
"""


def refusal(call, path, imports):
    code = CAPPED.format(call=call, imports=imports)
    return subprocess.run(
        [sys.executable, "-c", code, path], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_a_picture_of_ten_gigapixels(tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 100_000, 100_000, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(999)))
    )
    imports = "from pathlib import Path; from zoo.data.pictures.decode import decode"
    assert "300 megapixels" in refusal("decode(Path(sys.argv[1]))", tmp_path / "huge.png", imports)


def test_an_archive_that_unpacks_to_hundreds_of_times_its_size(tmp_path):
    path = tmp_path / "bomb.zip"
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive,
        archive.open("a/1.jpg", "w") as member,
    ):
        for _ in range(110):
            member.write(bytes(10_000_000))
    assert "unpack" in refusal(
        "read_dataset(sys.argv[1])", path, "from zoo.preparation.reading import read_dataset"
    )


def test_zca_on_250_pixels(colours):
    call = "zoo.train(sys.argv[1], sys.argv[1] + '-model', backbone='small-cnn', size=250, preprocess='zca')"
    assert "limit is 8,192" in refusal(call, colours, "zoo.train")
