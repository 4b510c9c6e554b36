"""What steps are built from. Everything here is computed at one center, and stays there."""
