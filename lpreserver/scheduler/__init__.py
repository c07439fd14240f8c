"""The jobs that run by themselves, from cron or from the daemon."""
