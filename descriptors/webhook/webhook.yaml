description: Takes orders over HTTP, and sends each line to a table or a queue.
flows:
  orders:
    from:
      http: {path: /orders}
    steps:
      # An invalid order gets 400. A valid one gets 204 once it is stored, and so does its repeat.
      - validation: {schema: order.json}
      - once: $Body/id
      - jq:
          program: "{lines: [.lines[] + {order: .id, customer: .customer.name}]}"
      - split: $Body/lines
      - route:
          - when: $Body/kind = 'download'
            steps:
              - queue: {name: DOWNLOADS, broker: "${BrokerUrl:}"}
          - steps:
              - sql:
                  url: ${DatabaseUrl}
                  setup: CREATE TABLE IF NOT EXISTS order_lines
                    (order_id VARCHAR(20), customer VARCHAR(200), sku VARCHAR(20), quantity INTEGER)
                  statement: INSERT INTO order_lines VALUES (:order_id, :customer, :sku, :quantity)
                  parameter:
                    - {name: order_id, path: $Body/order}
                    - {name: customer, path: $Body/customer}
                    - {name: sku, path: $Body/sku}
                    - {name: quantity, path: $Body/quantity, type: integer}
