"""Takes attachments from a mailbox, and sends mail."""
