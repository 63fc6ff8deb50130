"""Work that nobody watches: the worker, the server, cron jobs and Telegram."""
