"""WSDL contracts, their schemas, and XOP references."""
