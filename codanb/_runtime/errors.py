"""The warnings that users may want to filter."""


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped before it converged; its result has ``converged=False``."""
