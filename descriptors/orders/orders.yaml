description: Polls a table, and posts each new order to a partner.
flows:
  orders:
    from:
      sql:
        url: ${DatabaseUrl}
        setup: CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, total DECIMAL(10, 2))
        query: SELECT id, total FROM orders
        cursor: id
    steps:
      - jq: {program: "{order: .id, amount: .total}"}
      - http: {url: "${PartnerUrl}"}
