from .auditing import Audit as Audit, audit as audit
from .augment import (
    AUGMENTATIONS as AUGMENTATIONS,
    Augmentation as Augmentation,
    augment as augment,
    register_augmentation as register_augmentation,
)
from .benchmarks.made import digits_in_conflict as digits_in_conflict
from .domain import Domain as Domain, Domains as Domains, to_float as to_float
from .load import Data as Data, DataWarning as DataWarning, domain_names as domain_names, load_domains as load_domains
from .shifts import SHIFTS as SHIFTS, Shift as Shift, dark_background as dark_background, shuffle_tiles as shuffle_tiles
