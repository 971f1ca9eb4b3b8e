"""Mapping in SQL: checked rows wait in the temporary table `incoming`, where rules and statements work on them."""
