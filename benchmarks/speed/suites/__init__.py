"""The suites. Each takes the settings and yields results; its first line describes it."""

from benchmarks.speed.suites import (
    everyday,
    fits,
    options,
    overheads,
    predict,
    scaling,
    threads,
    vocabulary,
)

SUITES = {
    "shapes": fits.shapes,
    "float64": fits.float64,
    "bfloat16": fits.bfloat16,
    "sparse": fits.sparse,
    "vocabulary": vocabulary.vocabulary,
    "default_fit": fits.default_fit,
    "threads": threads.threads,
    "predict": predict.predict,
    "everyday": everyday.everyday,
    "cores": everyday.cores,
    "fixed": overheads.fixed_cost,
    "search": overheads.search,
    "progress": overheads.progress,
    "import": overheads.import_time,
    "options": options.options,
    "scaling": scaling.scaling,
    "memory": scaling.memory,
}
