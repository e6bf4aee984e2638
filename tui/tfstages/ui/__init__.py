"""The terminal interface: the app, its screens and widgets, and the pieces that they share."""
