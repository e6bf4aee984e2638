"""The bundled example, and the tour of it."""
