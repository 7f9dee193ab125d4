"""The list of sweeps, the forms that start one, and a screen for each kind."""
