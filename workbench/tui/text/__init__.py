"""Turns outside text into lines to show. Nothing here reads it as markup."""
