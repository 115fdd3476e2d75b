"""The warnings that users may want to filter, and the errors that they may want to catch."""


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped before it converged; its result has ``converged=False``."""


class InferenceWarning(UserWarning):
    """The data cannot support a test or an interval that was asked for."""


class CollinearityError(ValueError):
    """A predictor follows from the others, so no single set of coefficients fits best."""


class SeparationError(ValueError):
    """The predictors set apart rows with no events, so no finite coefficients fit best."""
