"""Conversations with listed users through a Telegram bot."""
