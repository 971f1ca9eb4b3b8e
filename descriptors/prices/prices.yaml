description: Exports a table as a CSV file for each shop, whenever the flow gets a message.
flows:
  # Make the folder out, and start it with: echo | sidings send prices
  prices:
    steps:
      - sql:
          url: ${DatabaseUrl}
          setup: CREATE TABLE IF NOT EXISTS prices (shop VARCHAR(40), sku VARCHAR(20), price DECIMAL(10, 2))
          statement: SELECT shop, sku, price FROM prices ORDER BY shop, sku
          result: csv
          split-by: shop
      - filetransfer: {folder: out, filename: "{shop}/prices.csv", if-exists: replace}
