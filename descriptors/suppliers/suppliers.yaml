# Suppliers upload or mail their price lists, as CSV, JSON, XML or a workbook. Each list updates that supplier's prices.
# On the server, each has a subfolder of its own. tables.sql makes the table.
flows:
  suppliers:
    from:
      - filetransfer:
          folder: ${SftpUrl}
          private-key: ${PrivateKey}
          known-hosts: ${KnownHosts}
          subfolders: true
          filename: prices*
          polling-period: 30s
      - mail:
          host: ${MailHost}
          user: ${MailUser}
          password: ${MailPassword}
          filename: prices*
          sender:
            - {address: "*@kettles.example", origin: kettles}
    steps:
      - job:
          database: ${DatabaseUrl}
          table: supplier_prices
          mode: upsert
          fill: {column: supplier, from: origin}
