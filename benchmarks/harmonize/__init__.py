"""Harmonising the twenty sites of ABIDE, beside neuroCombat on the pooled rows."""
