"""What a user does to a run by hand, whoever controls it."""
