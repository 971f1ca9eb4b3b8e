description: Makes an invoice from an order's three parts, and sends the invoices in batches.
flows:
  invoices:
    # With no BrokerUrl, the queues are embedded.
    from:
      - {name: orders, operation: IN1, queue: {name: COLL_IN1, broker: "${BrokerUrl:}"}}
      - {name: postage, operation: IN3, queue: {name: COLL_IN3, broker: "${BrokerUrl:}"}}
      - name: warehouse
        operation: IN2
        filetransfer: {folder: "${OrderDirectory}", filename: "*.order", transfer-mode: content}
    steps:
      - name: by-customer
        collector:
          input:
            - {name: IN1, correlation-path: $Body/Invoice/CustomerNumber}
            - {name: IN2, correlation-path: $LocalEnvironment/File/Name, correlation-pattern: "*.order"}
            - {name: IN3, correlation-path: $Body/Packaging/CustomerNumber}
          collection-name: Customer *
      - {name: invoice, python: {function: "invoice.invoice:make_invoice"}}
      - {to: batches, operation: IN4}

  # Gathers invoices for BatchSeconds, and releases the complete batches every ReleaseSeconds.
  batches:
    from:
      timer: {interval: "${ReleaseSeconds:90}"}
      operation: control
    steps:
      - collector:
          input: {name: IN4, timeout: "${BatchSeconds:30}"}
          coordination: all
      - {name: dating, python: {function: "dating.dating:date_batch"}}
      - queue: {name: COLL_OUT, broker: "${BrokerUrl:}"}
