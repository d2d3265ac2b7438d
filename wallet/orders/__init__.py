"""What a caller can order beside a plain payment: refunds, cancels, leases and signed files."""
