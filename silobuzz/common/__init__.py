"""What every layer shares: errors, files, logging, health and the circuit breaker."""
