"""The screens that open over the areas."""
