"""Networks, with and without BoMF."""

from .digit_net import CLASSROOM, TABLE_1, DigitNet, DigitNetSettings, bomf_layers, metacnn

__all__ = ["CLASSROOM", "TABLE_1", "DigitNet", "DigitNetSettings", "bomf_layers", "metacnn"]
