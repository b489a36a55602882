"""The examples of input.md, as released."""

import exactbayes as eb

y = eb.datasets.faithful()
density = eb.NormalInverseWishart.for_data(y).update(y).predictive().logpdf

print(density([4.4, 80]).round(3), density({"waiting": 80, "eruptions": 4.4}).round(3))

try:
    eb.NormalGamma.flat().update([2.5, None, 3.1])
except ValueError as error:
    print(error)  # y has 1 missing or infinite value, the first at position 1. Drop those rows ...
