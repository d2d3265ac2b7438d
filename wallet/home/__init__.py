"""What a wallet keeps in its directory: signing keys, contacts and saved settings."""
