"""Builds each part of a workbench once, when it is first needed. Private to `Workbench`.

Each class adds the parts for one job: Foundations, ToolParts, RunParts, Parts. Imports are inside
the properties, so that a command loads only the parts that it uses.
"""
