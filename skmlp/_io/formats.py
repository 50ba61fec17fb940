"""The formats in which a checkpoint or a `Trainer`'s state may be found, the newest first."""

from skmlp._base.plain import FORMAT_VERSION
from skmlp._io.fingerprint import SavedFormat
from skmlp._io.legacy import OLD_FORMATS
from skmlp._params.defaults import Defaults

CURRENT_FORMAT = SavedFormat(FORMAT_VERSION, Defaults())
FORMATS = CURRENT_FORMAT, *OLD_FORMATS
