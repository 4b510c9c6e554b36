"""The guards that remember: earlier tables, the allowance of results, approvals and the privacy budget."""
