"""What every layer shares: findings, remedies, errors and paths. It imports no NumPy."""
