"""The documentation of SciPy's methods, written once for all the distributions that have them."""

import inspect

_NUMBERS = "float or numpy.ndarray"
_AT_POINTS = _NUMBERS, "A value for each point."
_AT_LEVELS = _NUMBERS, "A value for each probability."
_OF_EACH = _NUMBERS, "One value, or an array for a distribution that holds several."
_ENDS = "tuple", "``(lower, upper)``."

#: For each method, its summary, and the type and meaning of its result.
_METHODS = {
    "pdf": ("The probability density at ``x``.", *_AT_POINTS),
    "logpdf": ("The log of the probability density at ``x``.", *_AT_POINTS),
    "pmf": ("The probability of exactly ``x``.", *_AT_POINTS),
    "logpmf": ("The log of the probability of exactly ``x``.", *_AT_POINTS),
    "cdf": ("The probability of at most ``x``.", *_AT_POINTS),
    "sf": ("The probability of more than ``x``, which is ``1 - cdf(x)``.", *_AT_POINTS),
    "logcdf": ("The log of ``cdf(x)``.", *_AT_POINTS),
    "logsf": ("The log of ``sf(x)``.", *_AT_POINTS),
    "ppf": ("The quantile: the smallest value at which ``cdf`` reaches ``q``.", *_AT_LEVELS),
    "isf": ("The upper quantile: the smallest value at which ``sf`` falls to ``q``.", *_AT_LEVELS),
    "interval": ("The interval that leaves the same probability in each tail.", *_ENDS),
    "support": ("The least and the greatest possible value.", *_ENDS),
    "median": ("The median.", *_OF_EACH),
    "mean": ("The mean.", *_OF_EACH),
    "var": ("The variance.", *_OF_EACH),
    "std": ("The standard deviation.", *_OF_EACH),
    "rvs": ("Independent draws.", "scalar or array-like", "The draws, in the shape ``size``."),
}
_PARAMETERS = {
    "x": ("array-like", "One point or many."),
    "q": ("array-like", "Probabilities, from 0 to 1."),
    "confidence": ("float", "The probability within the interval."),
    "missing": ('{"impute"}, optional', "Allow missing values in ``x``, and sum them out."),
    "size": ("int or tuple of int, optional", "How many to draw. By default, one."),
    "random_state": ("int or numpy.random.Generator, optional", "Makes the draws repeatable."),
}


def scipy_docstrings[T: type](cls: T) -> T:
    """Document a class's ``pdf``, ``cdf`` and the like. A method's own docstring is its summary."""
    for name in _METHODS.keys() & vars(cls).keys():
        method = getattr(cls, name)
        if not inspect.isfunction(method):
            continue
        summary, kind, meaning = _METHODS[name]
        lines = [inspect.cleandoc(method.__doc__ or summary)]
        if parameters := list(inspect.signature(method).parameters)[1:]:
            lines += ["", "Parameters", "----------"]
            lines += ["{} : {}\n    {}".format(each, *_PARAMETERS[each]) for each in parameters]
        method.__doc__ = "\n".join([*lines, "", "Returns", "-------", kind, f"    {meaning}"])
    return cls
