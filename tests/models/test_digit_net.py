import pytest
import torch

from dglab import DglabError
from dglab.bomf import bomf_layers
from dglab.models import TABLE_1, input_of, metacnn


def test_table_1():
    model = TABLE_1.build(10)
    shapes = {name: tuple(p.shape) for name, p in model.named_parameters() if not name.endswith("bias")}
    assert list(shapes.values()) == [
        (100, 243), (64, 3, 5, 5), (200, 100), (128, 64, 5, 5), (1024, 3200), (1024, 1024), (10, 1024),
    ]  # fmt: skip
    first, second = (layer.settings for layer in bomf_layers(model))
    assert (first.window, first.stride, first.n_active) == ((3, 9, 9), (1, 2, 2), 4)
    assert (second.window, second.stride, second.n_active) == ((4, 5, 5), (1, 1, 1), 8)
    assert input_of(model.features.bomf2, model, torch.rand(1, 3, 32, 32)).shape == (1, 64, 14, 14)
    plain = {name for name, _ in TABLE_1.plain().build(10).named_parameters()}
    assert plain == {name for name, _ in model.named_parameters() if "bomf" not in name}


@pytest.mark.parametrize("n_bomf", [1, 2, 3, 4])
def test_one_to_four_bomf_layers(n_bomf, device):
    model = metacnn(n_bomf).build(7).to(device)
    assert [layer.settings.window for layer in bomf_layers(model)] == [(3, 9, 9), (4, 5, 5), (4, 3, 3), (4, 3, 3)][
        :n_bomf
    ]
    for size in (32, 40):
        assert model(torch.rand(2, 3, size, size, device=device)).shape == (2, 7)


def test_mistakes_are_named():
    with pytest.raises(DglabError, match="1 to 4"):
        metacnn(5)
    with pytest.raises(DglabError, match=r"\(image, 3, height, width\).*got \(2, 32, 32, 3\)"):
        TABLE_1.build(10)(torch.rand(2, 32, 32, 3))
    with pytest.raises(DglabError, match="Divide by 255"):
        TABLE_1.build(10)(torch.zeros(2, 3, 32, 32, dtype=torch.uint8))
