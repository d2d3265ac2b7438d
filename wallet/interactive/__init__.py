"""What the command is built on: `InteractiveWallet`, `Payout` and `ReviewQueue`. All block."""
