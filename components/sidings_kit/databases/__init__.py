"""Users' databases: connections, what their errors mean, and receipts."""
