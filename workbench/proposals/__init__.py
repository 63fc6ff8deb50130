"""Proposed tools: staging, review, import and export."""
