"""The Queue: proposals, their evidence and the decisions on them."""
