"""The built-in recipes, the tables that a recipe is made of, and the wording of its faults."""
