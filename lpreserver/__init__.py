"""Life Preserver: scheduled snapshots and resumable replication."""
