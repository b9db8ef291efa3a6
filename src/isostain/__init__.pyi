from .base.errors import Cancelled as Cancelled
from .base.errors import IsostainError as IsostainError
from .base.progress import watch as watch
from .gui.layers import show as show
from .slides.readers import open_slide as open_slide
from .slides.slide import Slide as Slide
from .slides.writers import write_slide as write_slide
from .stains.darkness import sda as sda
from .stains.darkness import separate as separate
from .stains.darkness import stain_alone as stain_alone
from .stains.fitting import fit_profile as fit_profile
from .stains.matching import match as match
from .stains.profile import Profile as Profile
from .stains.transform import Transform as Transform

__version__: str
