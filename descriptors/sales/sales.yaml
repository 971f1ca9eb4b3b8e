# Each shop's file for a day becomes order lines. A later file for that shop and day replaces the earlier one.
# tables.sql makes the tables.
flows:
  sales:
    from:
      filetransfer:
        folder: ${Inbox}
        filename: sales_{shop}_{day}.csv
        origin: "{shop}"
    steps:
      - job:
          database: ${DatabaseUrl}
          mode: replace
          replace-by: [shop, day]
          trailer: TRAILER,{rows}
          column:
            - {name: order_no, type: VARCHAR(10)}
            - {name: sku, type: VARCHAR(20)}
            - {name: quantity, type: INTEGER}
            - {name: price, type: "DECIMAL(10, 2)"}
          rejects: rejects
          reject:
            - {where: NOT EXISTS (SELECT 1 FROM products WHERE products.sku = incoming.sku), because: unknown SKU}
          statement:
            - DELETE FROM order_lines WHERE shop = :shop AND day = :day
            - INSERT INTO order_lines
              SELECT :shop, :day, order_no, products.id, quantity * price FROM incoming JOIN products USING (sku)
