from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from dglab import DglabError, explorers, plots
from dglab.plots import domain_colour
from dglab.plots.names import short
from dglab.plots.theme import domain_colours


def test_a_figure_is_saved_in_the_format_of_its_suffix():
    explorer = explorers.look_ahead_surface()
    with Image.open(explorer.save("new/a.PNG")) as image:
        assert image.format == "PNG"
    assert ElementTree.parse(explorer.save("a.svg")).getroot().tag.endswith("svg")
    assert explorer.save("a.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(DglabError, match=r"\.png, \.svg, \.pdf"):
        explorer.save("a.docx")
    with pytest.raises(DglabError, match="Can't write"):
        explorer.save("a.pdf/b.pdf")
    assert not Path("a.docx").exists()


def test_dollars_in_names_are_text_and_powers_of_ten_are_still_set():
    figure = plots.curves({"$^{$": [1, 1000]}, xlabel="x", ylabel="y", yscale="log")
    figure.save("a.png")  # as mathematics, the name would be a syntax error
    assert all(label.get_window_extent().width < 100 for label in figure.axes[0].get_yticklabels())


def test_eight_domains_get_eight_colours():
    names = ["mnist", *(f"site {i}" for i in range(7))]
    assert len(set(map(domain_colour, names))) < 8
    assert len(set(domain_colours(names).values())) == 8
    assert domain_colours(names)["mnist"] == domain_colour("mnist")


def test_a_long_name_keeps_both_ends():
    assert short("hospital_north_01") == "hospit…th_01"
    assert short("caf\udce9") == "caf?"
