"""What the probe in each rank reports. profiles/inject is the other end."""
