import bz2
import gzip
import hashlib
import io
import json
import struct
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.io import savemat

import dglab
from dglab import DglabError
from dglab.data.benchmarks.digits import DIGITS, MnistMPart
from dglab.data.benchmarks.published_files import RemoteFile, fetch
from dglab.data.load import MissingDomainWarning

LABELS = np.arange(20) % 10
COLOUR = np.random.RandomState(0).randint(256, size=(20, 16, 16, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def idx(array):
    return gzip.compress(
        struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.astype("u1").tobytes()
    )


PNGS = [saved(lambda file, image=image: Image.fromarray(image).save(file, "png")) for image in COLOUR]


def mnist_m_archive(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for part in ("train", "test"):
            members = {f"mnist_m_{part}/{i:08}.png": png for i, png in reversed(list(enumerate(PNGS)))}
            members[f"mnist_m_{part}_labels.txt"] = "".join(
                f"{i:08}.png {y}\r\n" for i, y in enumerate(LABELS)
            ).encode()
            for name, content in members.items():
                member = tarfile.TarInfo(f"mnist_m/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


PARQUET = saved(pd.DataFrame({"image": [{"bytes": png, "path": ""} for png in PNGS], "label": LABELS}).to_parquet)
MAT = saved(lambda file: savemat(file, {"X": COLOUR.transpose(1, 2, 3, 0), "y": np.where(LABELS, LABELS, 10)[:, None]}))
LIBSVM = bz2.compress(
    "".join(
        f"{label + 1} " + " ".join(f"{i}:{v / 127.5 - 1:.5f}" for i, v in enumerate(image.ravel(), 1)) + "\n"
        for image, label in zip(GREY, LABELS, strict=True)
    ).encode()
)
FILES = {
    **{f"mnist/{part}-images-idx3-ubyte.gz": idx(GREY) for part in ("train", "t10k")},
    **{f"mnist/{part}-labels-idx1-ubyte.gz": idx(LABELS) for part in ("train", "t10k")},
    **{f"{prefix}{part}_32x32.mat": MAT for prefix in ("svhn/", "syn/synth_") for part in ("train", "test")},
    "usps/usps.bz2": LIBSVM,
    "usps/usps.t.bz2": LIBSVM,
    "mnist_m/mnist_m.tar.gz": saved(mnist_m_archive),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("DGLAB_DATA", str(tmp_path))
    return tmp_path


def assert_is_the_fixture(domain):
    pixels = np.stack([GREY] * 3, axis=3) if domain.name in ("mnist", "usps") else COLOUR
    assert (len(domain.train), len(domain.validation), len(domain.test)) == (18, 2, 20)
    assert torch.equal(domain.images, torch.tensor(pixels).permute(0, 3, 1, 2).repeat(2, 1, 1, 1))
    assert domain.labels.tolist() == 2 * LABELS.tolist()


def test_every_format_is_read_exactly(root):
    domains = dglab.load_domains("digits", size=16)
    assert list(domains) == ["mnist", "svhn", "mnist_m", "syn", "usps"]
    for domain in domains.values():
        assert_is_the_fixture(domain)


def test_a_missing_domain_is_named_and_the_others_work(root):
    (root / "syn/synth_test_32x32.mat").unlink()
    with pytest.warns(MissingDomainWarning, match=r"syn is not available.*Get https://.*save it.*synth_test_32x32.mat"):
        domains = dglab.load_domains("digits")
    assert list(domains) == ["mnist", "svhn", "mnist_m", "usps"]
    with pytest.raises(DglabError, match="syn is not available"):
        domains["syn"]


def test_with_no_files_at_all_the_error_says_what_to_put_where():
    with pytest.raises(DglabError, match=r"(?s)t10k-images-idx3-ubyte.gz.*no_data.*usps.t.bz2"):
        dglab.load_domains("digits")


@pytest.mark.parametrize("name", [name for name in FILES if "train" not in name and name != "usps/usps.bz2"])
@pytest.mark.parametrize("damage", [lambda content: content[: len(content) // 2], lambda _: b"<html>", lambda _: b""])
def test_a_damaged_file_is_named(name, damage, root):
    (root / name).write_bytes(damage(FILES[name]))
    with pytest.raises(DglabError, match=f"{name.split('/')[1]}.* is damaged"):
        dglab.load_domains("digits", only=[name.split("/")[0]])


def test_a_domain_without_training_files_is_a_target_only(root, capsys):
    (root / "svhn/train_32x32.mat").unlink()
    with pytest.raises(DglabError, match=r"svhn can't be a source.*train_32x32.mat is missing"):
        dglab.train("erm_classroom", "digits", source="svhn")
    run = dglab.train("dsfg", "digits", target="usps", steps=1, progress=False)
    assert run.settings.sources == ("mnist", "mnist_m", "syn")
    assert "svhn is left out" in capsys.readouterr().out
    assert dglab.evaluate(run, "digits")["svhn"].items() >= {"n": 20, "published_n": 26032}.items()


@pytest.fixture
def server():
    """A server on this machine. `pages` maps a path to its bytes; under /half, it hangs up early."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            content = served.pages.get(path.removeprefix("/half"))
            served.requests.append(path)
            if content is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if path.startswith("/half") else content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.pages, served.requests, served.url = {}, [], f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def test_bad_mirrors_leave_nothing_and_the_next_is_tried(server, tmp_path, capsys):
    server.pages = {"/good": MAT, "/login": b"<html>Please log in</html>"}
    bad = tuple(server.url + path for path in ("/gone", "/login", "/half/good"))
    with pytest.raises(DglabError, match=r"gone failed.*login sent something else.*checksum.*half/good"):
        fetch(RemoteFile("file.mat", bad, f"sha256:{sha256(MAT)}"), tmp_path)
    assert not list(tmp_path.iterdir())
    fetch(RemoteFile("file.mat", (*bad, f"{server.url}/good"), f"sha256:{sha256(MAT)}"), tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [MAT]
    assert "100%" in capsys.readouterr().err


def test_without_dglab_data_files_are_downloaded_once_into_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.delenv("DGLAB_DATA")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / name)
    server.pages = {"/usps.bz2": LIBSVM, "/usps.t.bz2": LIBSVM}

    def local(part):
        name = part.files[0].name
        return replace(part, files=(RemoteFile(name, (f"{server.url}/{name}",), f"sha256:{sha256(LIBSVM)}"),))

    usps = DIGITS["usps"]
    monkeypatch.setitem(DIGITS, "usps", replace(usps, train=local(usps.train), test=local(usps.test)))
    dglab.load_domains("digits", only=["usps"], test_only=True)
    assert server.requests == ["/usps.t.bz2"]
    assert_is_the_fixture(dglab.load_domains("digits", size=16, only=["usps"])["usps"])
    assert server.requests == ["/usps.t.bz2", "/usps.bz2"]


def test_mnist_m_is_downloaded_with_the_checksum_that_the_hub_lists(server, monkeypatch):
    names = [f"data/{part}-00000-of-00001-ab12.parquet" for part in ("train", "test")]
    lfs = {"size": len(PARQUET), "sha256": sha256(PARQUET), "pointerSize": 130}
    listing = {"id": "a/b", "sha": "c0ffee", "siblings": [{"rfilename": name, "lfs": lfs} for name in names]}
    server.pages = {"/api/datasets/a/b": json.dumps(listing).encode()}
    server.pages |= {f"/datasets/a/b/resolve/c0ffee/{name}": b"<html>" for name in names}
    parts = {part: MnistMPart(part, "a/b", server.url) for part in ("train", "test")}
    monkeypatch.setitem(DIGITS, "mnist_m", replace(DIGITS["mnist_m"], **parts))
    with pytest.raises(DglabError, match=r"wrong checksum.*Save the test file"):
        dglab.load_domains("digits", only=["mnist_m"], download=True)
    server.pages |= {f"/datasets/a/b/resolve/c0ffee/{name}": PARQUET for name in names}
    assert_is_the_fixture(dglab.load_domains("digits", size=16, only=["mnist_m"], download=True)["mnist_m"])


def test_the_real_benchmarks(real_data, bundled):
    domains = dglab.load_domains("digits", only=["mnist", "svhn", "mnist_m", "usps"])
    mnist, mnist_m = domains["mnist"], domains["mnist_m"]
    assert torch.equal(mnist.first(12_000).images, bundled["mnist"].images)
    assert (len(mnist.test), len(mnist_m.test), len(domains["usps"].test)) == (10_000, 9001, 2007)
    assert domains["svhn"].test.labels.bincount().argmax() == 1
    # MNIST-M has MNIST's digits in MNIST's order, so its splits must be MNIST's too, or digits would leak.
    assert torch.equal(mnist_m.test.labels, mnist.test.labels[:9001])
    assert torch.equal(mnist_m.train.labels[:5000], mnist.train.labels[:5000])
    assert dglab.evaluate("erm_classroom", {"usps": domains["usps"]})["usps"]["accuracy"] > 0.5
