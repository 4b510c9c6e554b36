"""The closed set of things that centers can find out together, on shares. `statistic.py` has their contract."""
