"""Yeo-Johnson and Box-Cox: a column's summary, its sums at a λ, and the transform."""
