from .base.errors import Cancelled as Cancelled
from .base.errors import IsostainError as IsostainError
from .base.progress import watch as watch
from .base.tables import write_table as write_table
from .classify.nucleus_model import train_nuclei as train_nuclei
from .focus.blur import measure_focus as measure_focus
from .focus.rescans import compare_scans as compare_scans
from .gui.layers import show as show
from .scoring.area import Thresholds as Thresholds
from .scoring.area import score_area as score_area
from .scoring.clinical import score_nuclei as score_nuclei
from .scoring.nuclei import find_nuclei as find_nuclei
from .slides.geojson import write_geojson as write_geojson
from .slides.readers import open_slide as open_slide
from .slides.region_sources import combine_regions as combine_regions
from .slides.slide import Slide as Slide
from .slides.writers import write_slide as write_slide
from .stains.darkness import sda as sda
from .stains.darkness import separate as separate
from .stains.darkness import stain_alone as stain_alone
from .stains.fitting import fit_profile as fit_profile
from .stains.matching import match as match
from .stains.profile import Profile as Profile
from .stains.transform import Transform as Transform
from .tma.dearray import find_cores as find_cores

__version__: str
