import torch

from dglab import plots


def test_a_tag_is_written_on_its_own_image():
    images = torch.rand(3, 3, 8, 8)
    figure = plots.image_rows({"first": images, "second": images}, tags={"second": [7, 8, 9]})
    places = {text.get_text(): tuple(map(round, text.get_position())) for text in figure.axes[0].texts}
    assert [places[tag] for tag in "789"] == [(0, 1), (1, 1), (2, 1)]


def test_each_channel_is_drawn_in_grey_under_its_name():
    green = torch.zeros(1, 3, 24, 24)
    green[:, 1] = 1
    (axes,) = plots.channel_rows({"row": green}).axes
    sheet = axes.images[0].get_array()
    columns = {text.get_text(): int(text.get_position()[0]) for text in axes.texts if text.get_text() != "row"}
    centres = {name: sheet[13, 13 + 26 * column].tolist() for name, column in columns.items()}
    assert centres == {"image": [0, 255, 0], "red": [0, 0, 0], "green": [255, 255, 255], "blue": [0, 0, 0]}
