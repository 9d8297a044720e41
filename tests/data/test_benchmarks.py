import io
import os
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dglab
from dglab import DglabError
from dglab.data.benchmarks import cifar, photos, published_files
from dglab.data.benchmarks.cifar import STRENGTHS
from dglab.data.load import MissingDomainWarning

REAL_DATA = os.environ.get("DGLAB_DATA")
PACS = ("art_painting", "cartoon", "photo", "sketch")
VLCS = ("Caltech101", "LabelMe", "SUN09", "VOC2007")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DGLAB_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def use_real(folder, monkeypatch):
    if not REAL_DATA or not Path(REAL_DATA, folder).is_dir():
        pytest.skip(f"DGLAB_DATA does not hold {folder}")
    monkeypatch.setenv("DGLAB_DATA", REAL_DATA)


def assert_holds(domain, contents, files):
    """Each image is the file that `domain.files` names, with the class of its folder."""
    assert sorted(domain.files) == sorted(name for name in contents if name.startswith(domain.name))
    for name, image, label in zip(domain.files, domain.images, domain.labels, strict=True):
        assert files.encode(image.permute(1, 2, 0).numpy()) == contents[name]
        assert domain.classes[label] == name.split("/")[1]


def pacs_table(contents):
    rows = [(name.split("/"), content) for name, content in contents.items()]
    return pd.DataFrame(
        {"image": {"bytes": content, "path": name}, "domain": domain, "label": {"dog": 0, "house": 5}[label]}
        for (domain, label, name), content in rows
    ).to_parquet()


@pytest.mark.parametrize("folder", ["pacs/images", "PACS", "kfold", "pacs/kfold", "table"])
def test_pacs_in_every_layout(folder, root, files):
    contents = files.tree(PACS, ("dog", "house"))
    if folder == "table":
        files.write(root, {"pacs/train-00000-of-00001.parquet": pacs_table(contents)})
    else:
        files.write(root / folder, contents)
    domains = dglab.load_domains("pacs", size=16)
    assert [(name, d.published_n_test) for name, d in domains.items()] == list(
        zip(PACS, (2048, 2344, 1670, 3929), strict=True)
    )
    for domain in domains.values():
        assert_holds(domain, contents, files)
        assert (len(domain.train), len(domain.validation), len(domain.test)) == (6, 2, 2)


def test_pacs_follows_the_official_lists_and_the_leave_one_out_protocol(root, files):
    files.write(root / "pacs/images", files.tree(PACS, ("dog", "house")))
    for domain in PACS:
        for part, numbers in {"train": "012", "crossval": "34", "test": "01234"}.items():
            lines = [f"{domain}/{label}/{i}.png {y}\r\n" for label, y in (("dog", 1), ("house", 6)) for i in numbers]
            files.write(root / "pacs/splits", {f"{domain}_{part}_kfold.txt": "".join(lines).encode()})
    photo = dglab.load_domains("pacs", only=["photo"])["photo"]
    assert sorted(photo.validation.files) == [f"photo/{label}/{i}.png" for label in ("dog", "house") for i in "34"]

    run = dglab.train("baseline", "pacs", target="sketch", steps=1, image_size=64, progress=False)
    model, sizes = run.model(), set()
    model.register_forward_pre_hook(lambda _, inputs: sizes.add(inputs[0].shape[2:]))
    scores = dglab.evaluate(model, "pacs")
    assert sizes == {(64, 64)}
    assert scores["sketch"].items() >= {"n": 10, "split": "all", "published_n": 3929}.items()
    assert scores["photo"].items() >= {"n": 4, "split": "validation"}.items()


def test_vlcs_in_both_layouts(root, files, monkeypatch):
    contents = files.tree(VLCS, ("bird", "person"), n=3)
    files.write(root / "vlcs", contents)
    for domain in dglab.load_domains("vlcs", size=16).values():
        assert_holds(domain, contents, files)

    monkeypatch.setenv("DGLAB_DATA", "other")
    for name, content in contents.items():
        domain, label, file = name.split("/")
        folder = ("CALTECH", "LABELME", "SUN", "PASCAL")[VLCS.index(domain)]
        for split in {"0.png": ("train", "full"), "1.png": ("crossval", "full"), "2.png": ("test",)}[file]:
            files.write("other/VLCS", {f"{folder}/{split}/{0 if label == 'bird' else 4}/{file}": content})
    domains = dglab.load_domains("vlcs", size=16)
    assert [(name, len(domain), domain.classes) for name, domain in domains.items()] == [
        (name, 6, ("bird", "person")) for name in VLCS
    ]
    voc = domains["VOC2007"].validation
    assert dict(zip(voc.files, voc.labels.tolist(), strict=True)) == {
        "PASCAL/crossval/0/1.png": 0,
        "PASCAL/crossval/4/1.png": 1,
    }


def tar(members, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


RANDOM = np.random.RandomState(0)
CLEAN = RANDOM.randint(40, 160, size=(30, 3, 8, 8), dtype=np.uint8).repeat(4, axis=2).repeat(4, axis=3)
CLEAN += RANDOM.randint(20, size=CLEAN.shape, dtype=np.uint8)
RECORDS = [bytes([number % 10]) + image.tobytes() for number, image in enumerate(CLEAN)]
BATCHES = {"data_batch_2": RECORDS[10:20], "test_batch": RECORDS[20:], "data_batch_1": RECORDS[:10]}
CIFAR = tar({f"cifar-10-batches-bin/{name}.bin": b"".join(records) for name, records in BATCHES.items()}, "w:gz")
FOG = RANDOM.randint(256, size=(20, 32, 32, 3), dtype=np.uint8)
ARRAYS = {"fog.npy": npy(FOG), "labels.npy": npy(np.tile(np.uint8([3, 1, 4, 1]), 5))}
CIFAR_C = tar({f"CIFAR-10-C/{name}": content for name, content in ARRAYS.items()})


@pytest.mark.parametrize("folder", ["cifar10c", "CIFAR-10-C", "archive"])
def test_cifar10c_in_every_layout(folder, root, files):
    files.write(root, {"cifar10/cifar-10-binary.tar.gz": CIFAR})
    files.write(*((root, {"cifar10c/CIFAR-10-C.tar": CIFAR_C}) if folder == "archive" else (root / folder, ARRAYS)))
    with pytest.warns(MissingDomainWarning, match=r"\.npy is missing") as warned:
        domains = dglab.load_domains("cifar10c")
    assert (list(domains), len(warned)) == (["cifar10", *(f"fog_{severity}" for severity in range(1, 6))], 18)
    clean, fog = domains["cifar10"], domains["fog_4"]
    assert (clean.n_train, clean.n_validation, clean.labels.tolist()) == (18, 2, 3 * list(range(10)))
    assert np.array_equal(clean.images, CLEAN)
    assert np.array_equal(fog.test.images.permute(0, 2, 3, 1), FOG[12:16])
    assert [fog.classes[label] for label in fog.labels] == ["cat", "automobile", "deer", "automobile"]
    small = dglab.load_domains("cifar10c", only=["fog_4"], size=16)["fog_4"]
    assert (small.floats() - torch.nn.functional.avg_pool2d(fog.floats(), 2)).abs().mean() < 0.08


def test_a_cifar_run_is_scored_on_test_images_and_partial_copies_are_marked(root, files):
    files.write(root, {"cifar10/cifar-10-binary.tar.gz": CIFAR, "cifar10c/CIFAR-10-C.tar": CIFAR_C})
    run = dglab.train("erm_classroom", "cifar10c", target="fog_5", steps=1, progress=False)
    with pytest.warns(MissingDomainWarning):
        scores = dglab.evaluate(run, "cifar10c")
    assert [(scores[name]["n"], scores[name]["published_n"]) for name in ("cifar10", "fog_5")] == [
        (10, 10_000),
        (4, 10_000),
    ]


def test_cifar10c_never_falls_back_on_the_stand_in(root, files):
    files.write(root, {"cifar10/cifar-10-binary.tar.gz": CIFAR})
    with pytest.warns(MissingDomainWarning, match=r"and 90 more are not available.*CIFAR-10-C.tar.*cifar10_corrupted"):
        assert list(dglab.load_domains("cifar10c")) == ["cifar10"]


def test_stand_ins_are_seeded_and_grow_with_severity(root, files, monkeypatch):
    files.write(root, {"cifar10/cifar-10-binary.tar.gz": CIFAR})
    state = torch.get_rng_state()
    domains = dglab.load_domains("cifar10_corrupted", test_only=True)
    assert torch.equal(state, torch.get_rng_state())
    clean = domains["cifar10"]
    for corruption in STRENGTHS:
        errors = [float((domains[f"{corruption}_{s}"].floats() - clean.floats()).square().mean()) for s in (1, 3, 5)]
        assert 0 < errors[0] < errors[1] < errors[2], corruption
    assert (domains["gaussian_noise_4"].floats() - clean.floats()).std() == pytest.approx(0.1, abs=0.005)

    monkeypatch.setenv("DGLAB_CACHE", "another")
    torch.manual_seed(5)
    for name, domain in dglab.load_domains("cifar10_corrupted", only=["shot_noise_2", "elastic_transform_5"]).items():
        assert torch.equal(domain.images, domains[name].images)
        assert torch.equal(domain.labels, clean.labels)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("pacs", r"Get https://huggingface.co/datasets/flwrlabs/pacs/.*Or put the images in .*images"),
        ("vlcs", r"Put it in .*vlcs, as \{Caltech101"),
        ("cifar10c", r"(?s)cifar-10-binary.tar.gz is missing.*CIFAR-10-C.tar is missing"),
        ("cifar10_corrupted", r"Get https://.*cifar-10-binary.tar.gz and save it"),
    ],
)
def test_missing_files_are_named_with_their_place(data, message):
    with pytest.raises(DglabError, match=message):
        dglab.load_domains(data)


@pytest.mark.parametrize(
    ("data", "only", "contents"),
    [
        ("pacs", "photo", {"pacs/train-00000-of-00001.parquet": b"<html>"}),
        ("cifar10c", "cifar10", {"cifar10/cifar-10-binary.tar.gz": CIFAR[:9000]}),
        ("cifar10c", "fog_5", {"cifar10c/CIFAR-10-C.tar": CIFAR_C[:9000]}),
        ("cifar10c", "fog_5", {"cifar10c/fog.npy": npy(FOG)[:-9], "cifar10c/labels.npy": ARRAYS["labels.npy"]}),
        ("cifar10c", "fog_5", {"cifar10c/fog.npy": npy(FOG[:15]), "cifar10c/labels.npy": ARRAYS["labels.npy"]}),
    ],
)
def test_a_damaged_file_is_named(data, only, contents, root, files):
    files.write(root, contents)
    with pytest.raises(DglabError, match=f"{Path(next(iter(contents))).name} is damaged"):
        dglab.load_domains(data, only=[only])


def test_missing_files_are_fetched_once_to_where_they_are_read(root, files, monkeypatch):
    served = {
        photos.PACS_TABLE: pacs_table(files.tree(PACS, ("dog", "house"), n=1)),
        cifar.CLEAN_ARCHIVE: CIFAR,
        cifar.CORRUPTED_ARCHIVE: CIFAR_C,
    }
    monkeypatch.setattr(
        published_files, "fetch", lambda file, folder: files.write(folder, {file.name: served.pop(file)})
    )
    for _ in range(2):
        assert len(dglab.load_domains("pacs", download=True)) == 4
        assert len(dglab.load_domains("cifar10c", only=["cifar10", "fog_1", "fog_2"], download=True)) == 3
    assert not served


def test_the_real_pacs(monkeypatch):
    use_real("pacs/splits", monkeypatch)
    photo = dglab.load_domains("pacs", only=["photo"])["photo"]
    assert (photo.n_train, photo.n_validation, len(photo), photo.published_n_test) == (1499, 171, 1670, 1670)
    words = Path(REAL_DATA, "pacs/splits/photo_test_kfold.txt").read_text().split()
    official = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    assert dict(zip(photo.files, (photo.labels + 1).tolist(), strict=True)) == official


def test_the_real_vlcs_sample_reports_its_missing_class(monkeypatch):
    use_real("vlcs_sample", monkeypatch)
    found = dglab.audit(Path(REAL_DATA, "vlcs_sample"))
    assert found.missing_classes == {"LabelMe": ["person"]}
    assert found.to_frame().to_numpy().sum() == 187


def test_the_real_cifar10(monkeypatch):
    use_real("cifar10", monkeypatch)
    domain = dglab.load_domains("cifar10c", only=["cifar10"])["cifar10"]
    assert [domain.classes[label] for label in domain.labels[:3]] == ["frog", "truck", "truck"]
    assert [domain.classes[label] for label in domain.test.labels[:3]] == ["cat", "ship", "ship"]
