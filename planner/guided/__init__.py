"""Pursues a goal with a model that is too small to plan.

Such a model invents arguments, repeats failed calls and answers early, but it can choose among a
few prepared calls and read an answer out of a few facts. Only that is asked of it.
"""
