"""What the operator watches: activity, each channel's progress and readers, and dead letters."""
