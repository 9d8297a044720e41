from .comparing import compare as compare, format_comparison as format_comparison
from .jobs import SCALES as SCALES, STUDIES as STUDIES, Job as Job, get_study as get_study, grid as grid, study as study
from .running import plan as plan, sweep as sweep
from .tables import read_records as read_records, summarise as summarise, tidy as tidy
from .verdicts import paired_gain as paired_gain, verdict as verdict
