"""The plugin surface: four hooks, what they yield, and how plugins are loaded."""
