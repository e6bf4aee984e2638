"""The screens. Each fills the terminal, arranges some widgets and decides what the keys do."""
