"""The two ways in which a job ends without a result."""


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class NoLawFound(RuntimeError):
    """The input was valid, but no usable law describes it."""
