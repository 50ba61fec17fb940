"""Formats 1 (skmlp 0.1) and 2 (0.2). They are no longer written, and are read forever.

Pickles are migrated as plain state. Their checkpoints hold only digests of settings and encoded
rows, so each format comes with the `Defaults` that make those again. Where today's defaults or
encoders change, what they replace moves here.
"""

from skmlp._base.plain import MIGRATIONS, saved_as
from skmlp._io.fingerprint import SavedFormat
from skmlp._io.legacy import format1, format2, preprocessors
from skmlp._io.legacy.defaults import Format1Defaults, Format2Defaults
from skmlp._network.dense import layered

OLD_FORMATS = (
    SavedFormat(2, Format2Defaults(), holds_encoders=False),
    format1.Format1(1, Format1Defaults(), holds_encoders=False, digester=format1.Format1Digester),
)

MIGRATIONS["estimator", 1] = format1.migrate
MIGRATIONS["estimator", 2] = format2.migrate
MIGRATIONS["preprocessor", 1] = preprocessors.from_format_1
MIGRATIONS["preprocessor", 2] = preprocessors.from_format_2
saved_as("dense_network", ())(layered)  # type: ignore[type-var]  # Format 1 saved a network's flags.
