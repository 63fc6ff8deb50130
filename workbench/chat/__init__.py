"""Conversations, whose turns are runs, and the Telegram bot."""
