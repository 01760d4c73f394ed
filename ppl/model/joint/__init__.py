"""What inference reads of a model: its log-density, its flat state, and ancestral draws."""
