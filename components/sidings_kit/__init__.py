"""What components share, and what any component may use. docs/kit.md describes it."""
