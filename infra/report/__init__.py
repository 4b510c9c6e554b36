"""What a center learns of its own rows: whether they look like the fit, and the report that stays with it.

`Comparison` and `Measurements` watch the rows go by. `rules.py` says what stops a fit, and `page.py` makes the page.
"""
