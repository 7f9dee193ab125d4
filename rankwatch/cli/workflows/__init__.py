"""What the commands of sweeps and of experiments share."""
