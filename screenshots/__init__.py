"""Pictures of the app, and the program that makes them."""
