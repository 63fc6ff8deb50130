"""The embedded model: found, downloaded, converted and served by llama.cpp. Internal."""
