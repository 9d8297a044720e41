from . import diagrams as diagrams
from .checking import check as check, scaled as scaled, yours_or_ours as yours_or_ours
