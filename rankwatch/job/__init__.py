"""What the user asked for, and the processes that it comes to."""
