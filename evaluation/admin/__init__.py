from evaluation.admin import batches, criteria, targets  # noqa: F401
