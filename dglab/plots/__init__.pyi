from .accuracies import (
    accuracy_bars as accuracy_bars,
    curves as curves,
    learning_curve as learning_curve,
    score_card as score_card,
    seed_spread as seed_spread,
    target_spread as target_spread,
)
from .images import as_tiles as as_tiles, channel_rows as channel_rows, image_rows as image_rows, spotlit as spotlit
from .layers import (
    atoms_and_compositions as atoms_and_compositions,
    dictionaries as dictionaries,
    embeddings as embeddings,
    patch_distances as patch_distances,
    weight_heatmaps as weight_heatmaps,
)
from .theme import Figure as Figure, domain_colour as domain_colour
