"""The link between sites, over RabbitMQ. docs/sites.md describes it."""
