"""The Textual app. It draws what it is given, and asks for actions."""
